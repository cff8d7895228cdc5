py.install_sources(
  '__init__.py',
  'distance.py',
  'index_plan.pyi',
  'indexing.py',
  'linalg.py',
  'problem.pyi',
  subdir: 'fastlinalg/_contract',
)

foreach name : ['index_plan', 'problem']
  py.extension_module(name, name + '.pyx', subdir: 'fastlinalg/_contract', kwargs: extension_defaults)
endforeach
