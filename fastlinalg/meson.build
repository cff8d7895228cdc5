families = ['distance', 'indexing', 'linalg']

py.install_sources(
  '__init__.py',
  '_backend.py',
  '_config.py',
  '_containers.py',
  '_progress.py',
  '_scipy.py',
  '_validate.py',
  'cuda.py',
  'dask.py',
  'py.typed',
  'sklearn.py',
  'torch.py',
  subdir: 'fastlinalg',
)

deprecated_in_scipy = {
  'linalg': [
    'basic',
    'decomp',
    'decomp_cholesky',
    'decomp_lu',
    'decomp_qr',
    'decomp_schur',
    'decomp_svd',
    'matfuncs',
    'misc',
    'special_matrices',
  ],
  'spatial': ['ckdtree', 'kdtree', 'qhull'],
}
foreach package, modules : deprecated_in_scipy
  foreach module : modules
    import('fs').copyfile(
      '_scipy_alias.py',
      module + '.py',
      install: true,
      install_dir: py.get_install_dir() / 'fastlinalg' / package,
      install_tag: 'python-runtime',
    )
  endforeach
endforeach

numpy_include = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true)
numpy = declare_dependency(
  compile_args: ['-I' + numpy_include.stdout().strip(), '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION'],
)

extension_defaults = {
  'cython_args': [
    '-I' + meson.project_source_root(),
    '-Xboundscheck=False,wraparound=False,cdivision=True,freethreading_compatible=True',
  ],
  'override_options': ['warning_level=1'],
  'install': true,
}

subdir('_src')
subdir('_contract')
subdir('_cpu')
subdir('_cuda')
subdir('_adaptors')
subdir('indexing')
subdir('linalg')
subdir('spatial')
