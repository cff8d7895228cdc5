py.install_sources(
  '__init__.py',
  '_arguments.pyi',
  '_banded.py',
  '_cholesky.py',
  '_determinant.py',
  '_eigh.py',
  '_lu.py',
  '_matmul.py',
  '_pivots.py',
  '_public.py',
  '_qr.py',
  '_run.pyi',
  '_solve.py',
  '_spectral.py',
  '_svd.py',
  '_triangles.py',
  'blas.py',
  'cython_blas.py',
  'cython_lapack.py',
  'interpolative.py',
  'lapack.py',
  subdir: 'fastlinalg/linalg',
)

foreach name : ['_arguments', '_run']
  py.extension_module(
    name,
    name + '.pyx',
    dependencies: numpy,
    subdir: 'fastlinalg/linalg',
    kwargs: extension_defaults,
  )
endforeach
