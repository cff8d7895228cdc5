families = ['distance', 'indexing', 'linalg']

py.install_sources(
  '__init__.py',
  '_backend.py',
  '_config.py',
  '_progress.py',
  '_validate.py',
  'py.typed',
  subdir: 'fastlinalg',
)

subdir('_src')
subdir('_cpu')
subdir('indexing')
subdir('linalg')
subdir('spatial')
