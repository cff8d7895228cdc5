project(
  'fastlinalg',
  'c',
  'cython',
  version: '0.1.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=c11', 'warning_level=2'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

subdir('fastlinalg')
subdir('cuda')
