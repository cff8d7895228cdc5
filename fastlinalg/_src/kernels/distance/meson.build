sources = files(
  'finish.c',
  'gradient.c',
  'moments.c',
  'mutual_gradient.c',
  'pair_gradient.c',
  'pairs.c',
  'quantize.c',
  'recompute.c',
  'selection.c',
  'table.c',
  'thresholds.c',
  'ties.c',
  'tile.c',
  'transform.c',
  'tree.c',
  'unpacked_tile.c',
  'weigh.c',
)

popcount_args = is_msvc ? [] : ['-mavx512vpopcntdq']

distance_kernels = []
foreach suffix, args : real_variants
  bit_tiles = not suffix.endswith('avx512') ? [] : static_library(
    'bit_tile_' + suffix,
    'bit_tile.c',
    c_args: args + popcount_args,
    kwargs: library_defaults,
  )
  distance_kernels += static_library(
    'distance_' + suffix,
    sources + (suffix.startswith('f32') ? files('narrow_rows.c', 'short_tile.c') : []),
    c_args: args,
    link_whole: bit_tiles,
    kwargs: library_defaults,
  )
endforeach
