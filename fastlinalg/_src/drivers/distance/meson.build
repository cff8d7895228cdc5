distance_drivers = static_library(
  'distance',
  files(
    'all_pairs.c',
    'all_pairs_gradient.c',
    'blocks.c',
    'gradient.c',
    'job.c',
    'mutual_gradient.c',
    'nearest.c',
    'paired_gradient.c',
    'squareform.c',
    'stream.c',
    'variances.c',
  ),
  c_args: strict_args,
  link_with: distance_kernels,
  kwargs: library_defaults,
)
