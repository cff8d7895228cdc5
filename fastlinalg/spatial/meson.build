py.install_sources(
  '__init__.py',
  '_arguments.py',
  '_calls.pyi',
  '_estimates.py',
  '_gradients.py',
  '_handover.py',
  '_kdtree.py',
  '_metrics.py',
  '_nearest.py',
  '_pairwise.py',
  '_point_index.py',
  '_squareform.py',
  '_vectors.py',
  '_wide.py',
  '_wide_kernels.py',
  '_within.py',
  'distance.py',
  'transform.py',
  subdir: 'fastlinalg/spatial',
)

py.extension_module(
  '_calls',
  '_calls.pyx',
  dependencies: [runtime, numpy],
  subdir: 'fastlinalg/spatial',
  kwargs: extension_defaults,
)
