py.install_sources(
  '__init__.py',
  '_arguments.py',
  '_cholesky.py',
  '_determinant.py',
  '_findings.py',
  '_lu.py',
  '_pivots.py',
  '_solve.py',
  '_triangles.py',
  subdir: 'fastlinalg/linalg',
)
