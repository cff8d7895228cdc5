py.install_sources(
  '__init__.py',
  '_by_numpy.py',
  '_drivers.pyi',
  '_pieces.py',
  '_reductions.py',
  '_sums.py',
  '_transfer.pyi',
  subdir: 'fastlinalg/_cpu/indexing',
)

foreach name : ['_drivers', '_transfer']
  py.extension_module(
    name,
    name + '.pyx',
    dependencies: name == '_drivers' ? [indexing_drivers, numpy] : numpy,
    subdir: 'fastlinalg/_cpu/indexing',
    kwargs: extension_defaults,
  )
endforeach
