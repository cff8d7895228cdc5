from fastlinalg._cpu._array cimport fl_batch, fl_matrix
from fastlinalg._cpu._runtime cimport fl_context, fl_isa, fl_status


cdef extern from "drivers/distance/distance.h" nogil:
    ctypedef bint c_bool "bool"
    ctypedef int fl_transform
    ctypedef int fl_term
    ctypedef int fl_combine
    enum: FL_AS_IS, FL_MUTUAL_WIDTH, FL_STRIP_ROWS, FL_DEPTH, FL_MAX_BLOCK_COLUMNS
    const char *const *fl_transform_names
    const char *const *fl_term_names
    const char *const *fl_combine_names

    ctypedef struct fl_metric:
        fl_transform transform
        fl_term term
        fl_combine combine
        double p, root, total
        bint single
        Py_ssize_t columns, width
        const void *weights
        const void *root_weights
        const void *box
        const void *form

    ctypedef struct fl_distance_kernels:
        int lanes, tile_columns
        void (*convert)(const fl_matrix *, Py_ssize_t rows, Py_ssize_t columns, const fl_matrix *)
        void (*complete)(fl_metric *metric)

    ctypedef enum fl_operand:
        FL_X, FL_Y, FL_OUT, FL_INDICES, FL_GRAD, FL_DIST, FL_GIVEN, FL_Y_OUT
        FL_TILE_X, FL_TILE_Y, FL_X_NORMS, FL_Y_NORMS, FL_OPERANDS

    ctypedef struct fl_shortcut:
        fl_metric metric
        const void *centre
        double slack
        const fl_metric *narrow
        double rounding, scale
        bint quantized

    ctypedef enum fl_distance_method:
        FL_BY_STREAM, FL_BY_MOMENTS, FL_BY_UNPACKED_TILES, FL_BY_PACKED_TILES

    ctypedef struct fl_distance_plan:
        fl_distance_method method
        bint raw_y, raw_x
        Py_ssize_t block_rows, block_columns
        double pair_cycles

    ctypedef struct fl_job:
        fl_isa isa
        const fl_distance_kernels *kernels
        fl_metric metric
        fl_distance_plan plan
        const fl_shortcut *shortcut
        Py_ssize_t m, n
        bint same_rows
        fl_matrix operands[<int>FL_OPERANDS]
        fl_batch batch

    const fl_distance_kernels *fl_distance_kernels_for(fl_isa isa, bint single)
    Py_ssize_t fl_width_of(const fl_metric *metric, Py_ssize_t columns)
    int fl_term_cycles(fl_term term)
    bint fl_slope_needs_distance(const fl_metric *metric)
    fl_status fl_prepare(fl_context *context, fl_job *job)
    fl_status fl_paired(fl_context *context, fl_job *job)
    fl_status fl_all_pairs(fl_context *context, fl_job *job)
    fl_status fl_by_segments(fl_context *context, fl_job *job, bint is_paired, c_bool *written)
    fl_status fl_nearest(
        fl_context *context, fl_job *job, Py_ssize_t k, Py_ssize_t parts, Py_ssize_t first_index
    )
    fl_status fl_column_moments(fl_context *context, fl_job *job)
    fl_status fl_paired_gradient(
        fl_context *context, fl_job *job, Py_ssize_t parts, c_bool *finite
    )
    fl_status fl_all_pairs_gradient(
        fl_context *context, fl_job *job, Py_ssize_t parts, c_bool *finite
    )
    fl_status fl_mutual_gradient(
        fl_context *context, fl_job *job, Py_ssize_t row_bands, Py_ssize_t column_bands
    )
    fl_status fl_join_gradient(fl_context *context, fl_job *job, c_bool *finite)
    fl_status fl_recompute_gradient(fl_context *context, fl_job *job)


cdef extern from "kernels/distance/narrow_rows.h" nogil:
    bint fl_has_narrow_sums(const fl_metric *metric, const fl_matrix *y)


cdef extern from "kernels/distance/quantized.h" nogil:
    double fl_quantized_error(Py_ssize_t width)


cdef extern from "drivers/distance/squareform.h" nogil:
    ctypedef struct fl_forms:
        char *condensed
        char *square
        Py_ssize_t condensed_stride, row_stride, column_stride, n, item_size

    fl_status fl_to_square(fl_context *context, const fl_forms *forms)
    fl_status fl_to_condensed(fl_context *context, const fl_forms *forms)
    fl_status fl_is_symmetric(
        fl_context *context, const fl_forms *forms, bint floating, c_bool *symmetric
    )


cdef extern from "drivers/distance/tree.h" nogil:
    enum: FL_LEAF, FL_FANOUT

    ctypedef struct fl_tree:
        Py_ssize_t count, width, stride, regular
        void *columns
        Py_ssize_t *indices
        void *boxes
        unsigned char *flat

    ctypedef struct fl_tree_search:
        const fl_tree *tree
        const fl_tree *queries
        Py_ssize_t *leaves

    ctypedef struct fl_neighbour_lists:
        char *distances
        Py_ssize_t *indices

    Py_ssize_t fl_tree_groups(Py_ssize_t count)
    fl_status fl_build_tree(fl_context *, const fl_job *, fl_tree *, Py_ssize_t unordered)
    fl_status fl_nearest_in_tree(
        fl_context *, fl_job *, const fl_tree_search *, Py_ssize_t k, double ceiling
    )
    fl_status fl_within_tree(
        fl_context *, fl_job *, const fl_tree_search *, const fl_neighbour_lists *, bint pairs
    )
    fl_status fl_within(fl_context *, fl_job *, const fl_neighbour_lists *, Py_ssize_t first_index)
    fl_status fl_sort_neighbours(
        fl_context *, const fl_neighbour_lists *, Py_ssize_t, const Py_ssize_t *, Py_ssize_t
    )
