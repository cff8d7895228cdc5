sources = files(
  'blocked.c',
  'condition.c',
  'lanes.c',
  'operations/banded.c',
  'operations/cholesky.c',
  'operations/determinant.c',
  'operations/lu.c',
  'operations/symmetric.c',
  'operations/triangular.c',
  'tile.c',
)

# These have no scalar regime.
vector_sources = files(
  'operations/eigh.c',
  'operations/lstsq.c',
  'operations/matmul.c',
  'operations/qr.c',
  'operations/svd.c',
  'spectrum.c',
)
field_sources = {'real': files('fused.c', 'unrolled.c'), 'complex': []}

# Built in plain C as well, a kernel for lanes has a single one, and takes one matrix at a time.
variants = real_variants
foreach bits : [32, 64]
  defines = [f'-DFL_VARIANT_SUFFIX=f@bits@_scalar', f'-DFL_REAL_BITS=@bits@', '-DFL_PLAIN_C']
  variants += {f'f@bits@_scalar': strict_args + defines}
endforeach

linalg_kernels = []
foreach suffix, args : variants
  foreach field, parts : {'real': 1, 'complex': 2}
    linalg_kernels += static_library(
      f'linalg_@field@_@suffix@',
      sources + (suffix.endswith('scalar') ? [] : vector_sources + field_sources[field]),
      c_args: args + [f'-DFL_PARTS=@parts@'],
      kwargs: library_defaults,
    )
  endforeach
endforeach
