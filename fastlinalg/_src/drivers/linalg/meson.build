linalg_drivers = static_library(
  'linalg_drivers',
  files(
    'bands.c',
    'condition.c',
    'determinant.c',
    'lapack.c',
    'permute.c',
    'pivot_range.c',
    'plan.c',
    'structure.c',
    'substitute.c',
    'systems.c',
    'triangles.c',
  ),
  c_args: strict_args,
  link_with: linalg_kernels,
  kwargs: library_defaults,
)
