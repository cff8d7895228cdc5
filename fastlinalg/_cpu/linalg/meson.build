py.install_sources(
  '__init__.py',
  '_drivers.pyi',
  '_moves.py',
  '_operations.pyi',
  '_products.py',
  '_structure.pyi',
  subdir: 'fastlinalg/_cpu/linalg',
)

py.extension_module(
  '_drivers',
  '_drivers.pyx',
  link_with: linalg_drivers,
  dependencies: [runtime, numpy],
  subdir: 'fastlinalg/_cpu/linalg',
  kwargs: extension_defaults,
)

foreach name : ['_operations', '_structure']
  py.extension_module(
    name,
    name + '.pyx',
    dependencies: [runtime, numpy],
    subdir: 'fastlinalg/_cpu/linalg',
    kwargs: extension_defaults,
  )
endforeach
