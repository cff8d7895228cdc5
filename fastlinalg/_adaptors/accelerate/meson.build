py.install_sources(
  '__init__.py',
  '_dispatch.pyi',
  '_pivots.pyi',
  'decompositions.py',
  'distances.py',
  'indexing.py',
  'matrices.py',
  'systems.py',
  'table.py',
  subdir: 'fastlinalg/_adaptors/accelerate',
)

foreach name : ['_dispatch', '_pivots']
  py.extension_module(
    name,
    name + '.pyx',
    dependencies: [numpy, runtime],
    subdir: 'fastlinalg/_adaptors/accelerate',
    kwargs: extension_defaults,
  )
endforeach
