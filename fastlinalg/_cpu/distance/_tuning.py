"""The block sizes and crossovers of the distances, a row per instruction set.

The register tile is the kernels' own, in ``variant.h``. Nothing here depends on threads.
"""

from typing import NamedTuple


class Tuning(NamedTuple):
    """Measured sizes. *Terms* are pairs times columns."""

    # Blocks of pairs.
    panel_bytes: int = 192 << 10  # of packed rows of Y, which stay in the second-level cache
    block_rows: int = 384  # of X, and twice as many queries
    block_columns: int = 512
    unpacked_columns: int = 48
    segment_rows: int = 64  # of both sets, when rows are cut into segments

    # Rows that are not ready for the tiles.
    raw_rows: int = 96  # against no more rows, each block of Y is made ready as it is read
    raw_bytes: int = 128 << 10  # of such a block
    slab_bytes: int = 16 << 20  # of a copy, unless the other set's is as large

    # Methods.
    fewest_terms: int = 1000  # for any rearrangement to repay its making
    fewest_in_lanes: int = 24  # fewer rows of Y leave lanes empty, so X takes their place
    moment_columns: int = 1 << 10  # from here on, paired angles come from moments
    segment_columns: int = 1 << 15
    most_segmented_pairs: int = 1 << 16

    # Shortcuts, from the sizes that repay their set-up.
    shortcut_rows: int = 256
    shortcut_columns: int = 32
    shortcut_terms: int = 10**8
    scaled_pairs: int = 1000
    sampled_pairs: int = 16_000  # for a glance at whether cosines are those of sparse rows
    rotates: bool = False  # pays if one instruction gives the larger of two magnitudes

    # A search with few queries divides Y among the threads instead.
    queries_per_thread: int = 96
    rows_per_neighbour: int = 256  # in a part of Y, so that its filter has time to tighten
    rows_per_result: int = 16  # from so many on, parts save more packing than they add measuring
    fewest_in_part: int = 4096
    fewest_parted_terms: int = 10**6  # to repay the merging
    most_merged: int = 1 << 20  # neighbours, from all parts

    # The filter of a search.
    shortcut_queries: int = 16
    narrow_rows: int = 48  # per neighbour, for a filter in float32 to repay a second conversion
    narrow_queries: int = 6  # each of which passes over narrow rows, rather than packing them
    narrow_columns: int = 1 << 13  # the longest rows that are read as they are stored
    quantized_columns: int = 0  # the longest rows whose products are taken in 16-bit integers
    raw_query_bytes: int = 2 << 20  # of a block of them
    searched_bytes: int = 384 << 10  # likewise of Y

    # A k-d tree prunes any data of so few columns. For more, a tree of a sample tells.
    tree_columns: int = 4
    tree_sample: int = 2048

    # The grid of a mutual gradient, and the parts of the result that it sums.
    band_rows: int = 192
    band_columns: int = 512
    most_parts: int = 256
    part_columns: int = 192  # the parts of one set hold at most so many reals per point of both,
    pairs_per_part_real: int = 32  # or one for so many pairs,
    ample_bands: int = 24  # up to so many bands
    # Any other small gradient with many partners per row is summed in parts too.
    part_partners: int = 512
    most_part_reals: int = 1 << 18


TUNING = {
    "baseline": Tuning(),
    "avx2": Tuning(quantized_columns=1 << 12),
    "avx512": Tuning(panel_bytes=384 << 10, rotates=True),
}
