py.install_sources(
  '__init__.py',
  '_limits.py',
  '_overlap.pyi',
  '_passes.py',
  '_runtime.pyi',
  '_threadpoolctl.py',
  subdir: 'fastlinalg/_cpu',
)

py.extension_module(
  '_runtime',
  '_runtime.pyx',
  c_args: '-DFL_VERSION="@0@"'.format(meson.project_version()),
  dependencies: runtime,
  subdir: 'fastlinalg/_cpu',
  kwargs: extension_defaults,
)

py.extension_module(
  '_overlap',
  '_overlap.pyx',
  dependencies: numpy,
  subdir: 'fastlinalg/_cpu',
  kwargs: extension_defaults,
)

foreach family : families
  subdir(family)
endforeach
