py.install_sources(
  '__init__.py',
  '_arguments.py',
  '_estimates.py',
  '_gradients.py',
  '_handover.py',
  '_metrics.py',
  '_nearest.py',
  '_pairwise.py',
  '_squareform.py',
  '_vectors.py',
  'distance.py',
  subdir: 'fastlinalg/spatial',
)
