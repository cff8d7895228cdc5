# cython: wraparound=True
"""The planner: every choice of a way to the distances or their gradients.

A plan follows from the recipe, the shapes and the instruction set's row of `TUNING`. Layouts decide
only what is copied, and threads only how a search is divided, so neither changes a bit.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport frexp, log, log2

from fastlinalg._cpu._array cimport element_of, fl_matrix
from fastlinalg._cpu.distance cimport _drivers as c
from fastlinalg._cpu.distance._native cimport Plan, Recipe, kernels_of, typical_size

from fastlinalg._cpu._runtime import simd, threads
from fastlinalg._cpu.distance._tuning import TUNING

cnp.import_array()

cdef double LARGEST_SCALED_P = 8  # beyond it, no one scale suits most pairs
cdef tuple COLUMNWISE = ("AS_IS", "TO_BITS", "PACKED_BITS", "WRAPPED")
cdef tuple NORMS = ("ABS", "SQUARE", "CUBE", "SMALL_POWER", "POWER", "LARGEST")


@cython.dataclasses.dataclass
cdef class GradientPlan:
    """How to compute the gradients of both sets."""

    method: str  # "mutual", "negated" or "each side"
    parts: tuple  # for each set, how many are summed
    measures_first: cython.bint  # rather than on the way, which takes no memory but twice the time
    slab: object  # as in a Plan; each slab then gets its own
    exponent: cython.int  # of the points' scale, if they are to be divided by it first; else 0


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t unit) noexcept:
    return (count + unit - 1) // unit * unit


cdef bint fits_float32(cnp.ndarray a) noexcept:
    return cnp.PyArray_ITEMSIZE(a) <= 2 or a.descr.type_num == cnp.NPY_FLOAT32


cdef bint are_moderate(weights) except -1:
    return ((weights == 0) | (weights > 1e-9) & (weights < 1e9)).all()


cdef double rows_in(cnp.ndarray a) noexcept:
    cdef double rows = 1
    for axis in range(a.ndim - 1):
        rows *= a.shape[axis]
    return rows


cdef double broadcast_size(cnp.ndarray x, cnp.ndarray y, int inner_axes) noexcept:
    cdef double size = 1
    for back in range(inner_axes + 1, max(x.ndim, y.ndim) + 1):
        length = x.shape[x.ndim - back] if back <= x.ndim else 1
        size *= y.shape[y.ndim - back] if length == 1 and back <= y.ndim else length
    return size


@cython.final
cdef class Workload:
    """A recipe and two sets of rows: `m` against `n` in each entry of a batch, or paired."""

    cdef Recipe recipe
    cdef object tuning
    cdef str transform, term, combine
    cdef double p, root, pairs
    cdef Py_ssize_t itemsize, columns, width, lanes, tile_columns, m, n
    cdef cnp.ndarray x, y
    cdef bint is_paired, is_condensed, has_form, x_ready, y_ready

    cdef bint is_segmented(self) except -1:
        is_long = self.columns >= <Py_ssize_t>self.tuning.segment_columns and not self.has_form
        return is_long and 0 < self.pairs <= self.tuning.most_segmented_pairs

    cdef double covered(self, Py_ssize_t rows, Py_ssize_t columns) noexcept:
        """Return the pairs that tiles of this shape compute for a matrix, padding included."""
        cdef double n = round_up(self.n, columns)
        if self.is_condensed:
            return self.m * (n - self.m / 2.0 + (rows + columns) / 2.0 - 1.5)
        return round_up(self.m, rows) * n

    cdef int choose_method(self, Plan plan) except -1:
        """Take the method whose estimated cycles for one matrix of pairs are the fewest."""
        cdef double vectors = round_up(self.width, self.lanes) // self.lanes
        cdef double term = c.fl_term_cycles(self.recipe.metric.term), m = self.m
        cdef double finish = 4 if self.root == 1 else 10 if self.root == 2 else 30
        cdef Py_ssize_t strip = c.FL_STRIP_ROWS
        cdef double packed = (
            self.covered(strip, self.lanes) * (self.width * term + finish) / self.lanes
            + (60 + 2 * vectors) * m
            + 6 * vectors * round_up(self.n, self.lanes)
        )
        # The other two end each pair with a horizontal sum, and a stream loads both rows each step.
        cdef double tile_pairs = self.covered(strip // 2, self.tile_columns // self.lanes)
        cdef double unpacked = tile_pairs * (14 + 1.15 * vectors) + 60 * m
        cdef double stream = self.covered(1, 1) * (25 + vectors * (1.5 + term)) + 150 * m
        cdef double cycles = packed
        plan.method = "packed tiles"
        has_unpacked = term == 1 and not self.has_form and self.recipe.box is None
        if has_unpacked and self.width and unpacked < cycles:
            plan.method, cycles = "unpacked tiles", unpacked
        if not self.has_form and stream < cycles:
            plan.method, cycles = "stream", stream
        if plan.raw_y:
            cycles += self.n * (30 + 4.0 * self.columns / self.lanes)
        plan.pair_cycles = (300 + cycles) / max(1, m * self.n)
        return 0

    cdef int choose_blocks(self, Plan plan, Py_ssize_t raw_bytes) except -1:
        tuning = self.tuning
        cdef Py_ssize_t depth = round_up(max(1, min(self.width, <int>c.FL_DEPTH)), self.lanes), raw
        cdef Py_ssize_t fit = <Py_ssize_t>tuning.panel_bytes // (depth * self.itemsize)
        plan.block_rows = tuning.segment_rows if plan.segmented else tuning.block_rows
        plan.block_columns = round_up(min(fit, <Py_ssize_t>tuning.block_columns), self.tile_columns)
        if plan.raw_y:
            reals = self.width if self.transform == "PACKED_BITS" else self.columns
            raw = 1 + raw_bytes // max(1, reals * self.itemsize)
            plan.block_columns = min(plan.block_columns, round_up(raw, self.lanes))
        if plan.method == "unpacked tiles":
            plan.block_columns = min(plan.block_columns, <Py_ssize_t>tuning.unpacked_columns)
        return 0

    cdef int choose_search_blocks(self, Plan plan) except -1:
        tuning = self.tuning
        self.choose_blocks(plan, tuning.searched_bytes)
        plan.block_rows *= 2
        cdef Py_ssize_t row_bytes = max(1, self.width * self.itemsize), tile = self.tile_columns
        if plan.quantized_error:  # whose panels hold whole rows
            fit = max(tile, <Py_ssize_t>tuning.panel_bytes // (2 * self.width))
            plan.block_columns = min(plan.block_columns, fit)
        if plan.block_columns > tile:
            plan.block_columns -= plan.block_columns % tile
        if plan.raw_x:
            plan.block_rows = min(plan.block_rows, 1 + tuning.raw_query_bytes // row_bytes)
        return 0

    cdef bint narrows(self) except -1:
        """Return whether float32 can filter for float64: it holds Y, and errs within a margin."""
        recipe, tuning = self.recipe, self.tuning
        if self.itemsize == 4 or not fits_float32(self.y) or self.columns > tuning.narrow_columns:
            return False
        if self.transform == "PACKED_BITS":
            return self.combine == "SUM" and (self.m > 2 or self.columns % 8 == 4)  # read in place
        if self.combine == "HALF":
            has_margin = recipe.root_weights is None
        elif self.transform != "AS_IS" or self.has_form or not 1 <= self.p <= LARGEST_SCALED_P:
            return False
        else:
            weights = recipe.weights
            has_margin = weights is None or (self.combine == "SUM" and are_moderate(weights))
        if fits_float32(self.x) or not has_margin:
            return has_margin
        # Wider queries are rounded, and the margin of a norm can grow by as much.
        return self.term in NORMS and 8 * cnp.PyArray_SIZE(self.x) <= tuning.slab_bytes

    cdef Py_ssize_t most_streamed(self) except -1:
        """Return for how many queries packing costs more than it saves."""
        cdef c.fl_metric metric = self.recipe.metric
        cdef fl_matrix y = fl_matrix(
            NULL, 0, self.y.strides[self.y.ndim - 1], element_of(self.y.descr)
        )
        metric.single = self.itemsize == 4
        return self.tuning.narrow_queries if c.fl_has_narrow_sums(&metric, &y) else 2

    cdef void count_in_floats(self) noexcept:
        cdef c.fl_metric metric = self.recipe.metric
        metric.single, self.itemsize = True, 4
        self.width = c.fl_width_of(&metric, self.columns)
        self.lanes, self.tile_columns = 2 * self.lanes, 2 * self.tile_columns

    cdef object shortcut(self, Py_ssize_t fewest_queries, double fewest_terms):
        """Return the shortcut that the metric has for a large job, or cannot do without."""
        tuning = self.tuning
        if self.has_form:
            return "whitening"
        if (
            self.m < fewest_queries
            or self.n < tuning.shortcut_rows
            or self.width < tuning.shortcut_columns
            or <double>self.m * self.n * self.width < fewest_terms
            or self.recipe.weights is not None
            or self.recipe.box is not None
        ):
            return None
        if self.term == "SQUARE":
            return "cosines" if self.combine == "HALF" else "products"
        return "rotation" if self.term == "ABS" and tuning.rotates else None

    cdef int extreme_exponent(self, Py_ssize_t itemsize) except? -1:
        """Return the exponent of typical coordinates if their powers leave the range, else 0."""
        is_power = self.transform == "AS_IS" and 1 < self.root <= LARGEST_SCALED_P
        if not (is_power and self.columns) or self.has_form:
            return 0
        if <double>self.m * self.n < self.tuning.scaled_pairs:
            return 0
        return self.exponent_beyond(0.7 / self.p, itemsize)

    cdef int exponent_beyond(self, double share, Py_ssize_t itemsize) noexcept:
        """Return the exponent of typical coordinates if it is past a share of its range, else 0."""
        cdef int exponent, limit = 126 if itemsize == 4 else 1022
        cdef double safe = share * limit, least = 2.0**-safe
        cdef double size = typical_size(self.x, least)
        frexp(size if self.is_condensed else max(size, typical_size(self.y, least)), &exponent)
        return 0 if abs(exponent) < safe else max(-limit, min(exponent, limit))

    cdef object slab(self, Py_ssize_t most_bytes, bint of_x, bint of_y, Py_ssize_t least_rows):
        """Return the largest box of pairs in which these sets' rows fit, or None for all pairs.

        The smaller set of a matrix of pairs is never cut: all rows of the other reuse it.
        """
        cdef Py_ssize_t most = most_bytes // (self.itemsize * max(1, self.columns))
        most = max(most, least_rows, min(self.m, self.n))
        if max(of_x * rows_in(self.x), of_y * rows_in(self.y)) <= most:
            return None
        # The rows of each set, as they broadcast to the pairs.
        x, y = (<object>self.x).shape[:-1], (<object>self.y).shape[:-1]
        if self.is_condensed:
            x = y = (*x[:-1], 1)
            most //= self.m
        elif not self.is_paired:
            x, y = (*x, 1), (*y[:-1], 1, self.n)
        x, y = (1,) * (len(y) - len(x)) + x, (1,) * (len(x) - len(y)) + y
        box = list(map(max, x, y))
        for span in [x] * of_x + [y] * of_y:
            room = most
            for axis in reversed(range(len(span))):
                if span[axis] > 1:
                    box[axis] = max(1, min(box[axis], room))
                    room //= box[axis]
        return tuple(box)

    cdef int choose_copies(self, Plan plan, bint for_shortcut, Py_ssize_t least_rows) except -1:
        cdef bint of_x = for_shortcut or not self.x_ready, of_y = for_shortcut or not self.y_ready
        if of_y and not (for_shortcut or self.is_condensed) and self.m <= self.tuning.raw_rows:
            plan.raw_y, of_y = True, False
        plan.copies = of_x or of_y
        if plan.copies:
            plan.slab = self.slab(self.tuning.slab_bytes, of_x, of_y, least_rows)
        return 0

    cdef Plan by_pairs(self):
        cdef Plan plan = Plan.__new__(Plan)
        by_moments = self.combine == "HALF" and self.columns >= self.tuning.moment_columns
        plan.method, plan.segmented = "moments" if by_moments else "stream", self.is_segmented()
        return plan

    cdef Py_ssize_t bands(self, Py_ssize_t length, Py_ssize_t other, Py_ssize_t least) except -1:
        """Return how many bands to cut `length` rows into; each makes a part of `other` rows."""
        tuning, width = self.tuning, self.width
        by_points = tuning.part_columns * (length + other) // (2 * width * other)
        by_pairs = min(length // (tuning.pairs_per_part_real * width), tuning.ample_bands)
        return max(1, min(length // least, max(by_points, by_pairs), tuning.most_parts))


cdef Workload workload_of(Recipe recipe, cnp.ndarray x, cnp.ndarray y, bint is_paired):
    cdef Workload own = Workload.__new__(Workload)
    own.recipe, own.tuning = recipe, TUNING[simd()]
    own.transform, own.term, own.combine, own.p, own.root = <tuple>recipe.steps
    own.columns, own.width = recipe.metric.columns, recipe.width
    own.itemsize, own.has_form = 4 if recipe.metric.single else 8, recipe.form is not None
    own.x, own.y, own.is_condensed = x, x if y is None else y, y is None
    own.pairs, own.is_paired = broadcast_size(own.x, own.y, 1 if is_paired else 2), is_paired
    own.m = own.n = 1
    if not is_paired:
        own.m, own.n = x.shape[x.ndim - 2], own.y.shape[own.y.ndim - 2]
        own.pairs *= own.m * ((own.m - 1) / 2.0 if y is None else own.n)
        kernels = kernels_of(recipe)
        own.lanes, own.tile_columns = kernels.lanes, kernels.tile_columns
        own.x_ready, own.y_ready = recipe.is_ready(x), recipe.is_ready(own.y)
    return own


cpdef Plan plan_paired(Recipe recipe, cnp.ndarray x, cnp.ndarray y):
    """Plan the distance from each row of x to its row of y."""
    cdef Workload work = workload_of(recipe, x, y, True)
    return work.by_pairs()


cpdef Plan plan_all_pairs(Recipe recipe, cnp.ndarray x, cnp.ndarray y, bint rearranges=True):
    """Plan the distances from every row of x to every row of y, of which there are some.

    Without `rearranges` the rows must be ready, and the plan is one for the driver alone.
    """
    cdef Workload work = workload_of(recipe, x, y, False)
    cdef Plan plan = Plan.__new__(Plan)
    cdef Py_ssize_t m = work.m, n = work.n
    tuning = work.tuning
    is_tiny = work.pairs * work.columns < <double>tuning.fewest_terms and not work.has_form
    if rearranges and not (is_tiny and work.x_ready and work.y_ready):
        if min(m, n) <= (2 if work.has_form or y is None else 1):
            plan = work.by_pairs()
            plan.as_paired = True
            return plan
        if n < m // 4 and n < tuning.fewest_in_lanes:
            work, plan.swapped = workload_of(recipe, y, x, False), True
        plan.exponent = work.extreme_exponent(work.itemsize)
        if plan.exponent:
            plan.shortcut = "scaling"
        else:
            plan.shortcut = work.shortcut(tuning.shortcut_rows, tuning.shortcut_terms)
        if plan.shortcut is None and work.combine == "HALF":
            if <double>m * n >= tuning.sampled_pairs and (y is None or work.m > tuning.raw_rows):
                plan.shortcut = "sparse cosines"
        # A transform that scales a row needs all of it.
        if plan.shortcut is None and work.transform in COLUMNWISE:
            plan.segmented = work.is_segmented()
        work.choose_copies(plan, plan.shortcut is not None, 1)
    work.choose_method(plan)
    work.choose_blocks(plan, tuning.raw_bytes)
    return plan


def plan_search(recipe, x, y, Py_ssize_t k):
    """Plan the search of y for `k` neighbours of each row of x, or with 0 for any number."""
    cdef Workload work = workload_of(recipe, x, y, False)
    cdef Plan plan = Plan.__new__(Plan)
    cdef Py_ssize_t m = work.m, n = work.n, queries, entries, blocks
    tuning = work.tuning
    if n > tuning.narrow_rows * max(k, 4):  # or the filter would see too few rows to matter
        plan.exponent = work.extreme_exponent(work.itemsize)
        if not plan.exponent and work.narrows() and not work.extreme_exponent(4):
            plan.narrows = True
            work.count_in_floats()
    plan.method, plan.parts = "stream", 1
    if m > work.most_streamed():
        plan.method = "packed tiles"
        plan.shortcut = work.shortcut(tuning.shortcut_queries, tuning.shortcut_terms)
    is_stored = fits_float32(work.y) and work.width <= tuning.narrow_columns
    if is_stored and not (work.has_form or plan.exponent) and work.transform != "TO_BITS":
        plan.raw_x, plan.raw_y = not work.x_ready, not work.y_ready
    else:
        work.choose_copies(plan, plan.shortcut == "whitening" or plan.exponent != 0, max(k, 1))
    if plan.shortcut in ("products", "cosines") and work.width <= tuning.quantized_columns:
        plan.quantized_error = c.fl_quantized_error(work.width)
    work.choose_search_blocks(plan)
    is_brief = work.pairs * (work.width + 8) + 4.0 * n * work.width < tuning.fewest_parted_terms
    if plan.slab is None and k and not is_brief:
        is_long = n >= tuning.rows_per_result * m * k
        queries = plan.block_rows if is_long else tuning.queries_per_thread
        entries = <Py_ssize_t>broadcast_size(work.x, work.y, 2)
        blocks = entries * (1 + (m - 1) // queries)
        plan.parts = max(1, min(threads() // blocks, n // (k * tuning.rows_per_neighbour)))
        if y is not None:  # threads that would be idle take a part however little it filters
            most = min(n // tuning.fewest_in_part, tuning.most_merged // (entries * m * k))
            plan.parts = max(plan.parts, min(threads() // (entries * m), most))
    return plan


def plan_gradients(recipe, x, y, bint is_paired):
    """Plan the gradients of the distances between these rows, of which there are some."""
    cdef Workload work = workload_of(recipe, x, y, is_paired)
    cdef Py_ssize_t m = work.m, n = work.n
    tuning = work.tuning
    # A slab holds its rows, its distances and its gradients, perhaps in parts.
    slab = work.slab(tuning.slab_bytes // 2, True, True, 1)
    is_one_matrix = work.pairs == <double>m * n and y is not None
    if is_one_matrix and work.x_ready and work.y_ready and max(m, n) <= 2 * min(m, n):
        slab = None  # nothing is copied, and two slabs would each hold the smaller set's gradient
    # The gradient of a norm is the same at any scale, but tiles take only moderate distances.
    cdef int exponent = 0
    if work.recipe.slope_needs_distance and work.transform == "AS_IS":
        if <double>m * n >= tuning.scaled_pairs:
            share = min(0.25, 0.7 / min(work.p, LARGEST_SCALED_P))
            exponent = work.exponent_beyond(share, work.itemsize)
    is_broadcast = y is not None and x.shape[:-2] != y.shape[:-2]
    if work.width <= c.FL_MUTUAL_WIDTH and not (is_paired or is_broadcast):
        band_rows = min(tuning.band_rows, max(m // 4, tuning.band_rows // 4))
        parts = work.bands(n, m, tuning.band_columns), work.bands(m, n, band_rows)
        return GradientPlan("mutual", parts, False, slab, exponent)
    if is_paired and work.transform in COLUMNWISE and x.shape == y.shape:
        return GradientPlan("negated", (1, 1), True, slab, exponent)

    pairs, sizes = int(work.pairs), [a.size for a in (x, y) if a is not None]
    parts = [
        min(pairs * work.width // size // tuning.part_partners, tuning.most_part_reals // size)
        for size in sizes
    ]
    parts = tuple([max(1, min(count, tuning.most_parts)) for count in parts])
    return GradientPlan("each side", parts, is_paired or pairs <= sum(sizes), slab, exponent)


def plan_tree(Recipe recipe, x, y, Py_ssize_t k, double passes, double queries):
    """Return the leaves per query at which a k-d tree of y would take as long as tiles.

    With it comes the size of a sample that can tell how many it would scan, or 0 for surely fewer.
    """
    if len(y) <= 4 * c.FL_LEAF:
        return 0, 0
    cdef Workload own = workload_of(recipe, x, y, False)
    if not (own.term in NORMS and own.width) or own.has_form:
        return 0, 0
    cdef double n = own.n, vectors = <double>own.width / own.lanes, rounds = log2(n / c.FL_LEAF)
    cdef double term = c.fl_term_cycles(recipe.metric.term), single = 150 + 2 * vectors * term
    cdef double by_tiles = n * (0.7 * vectors * term + 3.0 / own.lanes)
    by_tiles += 1000 + min(n, 8 * k) * 10 + k * log(1 + n / (8 * k)) * single
    cdef double building = (n + min(n, queries)) * rounds * (5 + own.width)
    if passes > 1:  # a search by radius, whose bound is tight from the start
        by_tiles = n * (0.7 * vectors * term + 3.0 / own.lanes) + 300 + k * single / 4
    tuning = own.tuning
    by_products = own.shortcut(tuning.shortcut_queries, tuning.shortcut_terms) == "products"
    if by_products and own.width <= tuning.quantized_columns:
        by_tiles -= n * (0.7 * vectors - 0.045 * own.width)  # products in 16-bit integers
    cdef double walk = passes * (400 + k * (20 + own.width))
    cdef double spare = queries * (by_tiles - walk) - building - passes * 50e3
    cdef double most_leaves = spare / queries / passes / (100 + 3 * c.FL_LEAF * vectors)
    if own.width <= tuning.tree_columns:
        return most_leaves - 2**own.width, 0
    fit = max(8 * c.FL_LEAF, tuning.slab_bytes // (own.width * own.itemsize))
    sampled = min(own.n, tuning.tree_sample, fit)
    cdef double probing = 200e3 + sampled * (6 * (5 + own.width) + 40 * vectors)
    return most_leaves if spare > 40 * probing else 0, sampled
