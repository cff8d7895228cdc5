linalg_kernels = []
foreach suffix, args : real_variants
  foreach field, parts : {'real': 1, 'complex': 2}
    linalg_kernels += static_library(
      f'linalg_@field@_@suffix@',
      files('blocked.c', 'lanes.c'),
      c_args: args + [f'-DFL_PARTS=@parts@'],
      kwargs: library_defaults,
    )
  endforeach
endforeach
