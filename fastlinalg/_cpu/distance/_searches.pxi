# The part of _native for the k-d tree and for searches by radius.

LEAF = c.FL_LEAF
cdef cnp.dtype INDEX = cnp.PyArray_DescrFromType(cnp.NPY_INTP)


cdef class Tree:
    """An fl_tree and its arrays. First `load` all its points, and then `build` it once."""

    cdef c.fl_tree tree
    cdef cnp.ndarray boxes, flat
    cdef readonly cnp.ndarray points, indices

    def __init__(self, Recipe recipe, Py_ssize_t count, bint has_boxes):
        cdef Py_ssize_t width = recipe.width, groups = c.fl_tree_groups(count)
        # An odd number of leaves keeps the coordinates of one in different cache sets.
        cdef Py_ssize_t stride = ((count + c.FL_LEAF - 1) // c.FL_LEAF | 1) * c.FL_LEAF
        cdef Py_ssize_t k, size = recipe.dtype.itemsize
        cdef cnp.ndarray room = empty((width * stride + 64 // size,), recipe.dtype)
        cdef Py_ssize_t offset = -<Py_ssize_t>room.data & 63  # to a cache line
        self.points = ndarray((count, width), recipe.dtype, room, offset, (size, stride * size))
        cdef char *columns = room.data + offset
        if has_boxes:
            for k in range(width):
                memset(columns + (k * stride + count) * size, 0, (stride - count) * size)
            self.boxes = _cpu.zeros((groups, width, 2, c.FL_FANOUT), recipe.dtype)
            self.flat = _cpu.zeros((groups, c.FL_FANOUT), "B")
        self.indices = empty((count,), INDEX)
        self.tree.count, self.tree.width, self.tree.stride = count, width, stride
        self.tree.columns, self.tree.indices = columns, <Py_ssize_t *>self.indices.data
        self.tree.boxes, self.tree.flat = data_of(self.boxes), <unsigned char *>data_of(self.flat)

    @property
    def is_regular(self):
        """Whether all points are finite, and far from overflow."""
        return self.tree.regular == self.tree.count

    def load(self, Recipe recipe, cnp.ndarray rows, cnp.ndarray points):
        """Convert rows that need no transform into some of the points."""
        cdef c.fl_job job
        start(&job, recipe, points, 1)
        job.metric.transform = c.FL_AS_IS
        attach(&job, c.FL_X, rows, 1)
        attach(&job, c.FL_OUT, points, 1)
        run(c.fl_prepare, &job)

    def build(self, Recipe recipe, Py_ssize_t unordered):
        cdef c.fl_job job
        start(&job, recipe, self.indices, 1)
        cdef fl_context context = context_for(&job)
        released = release_gil(16.0 * self.tree.count * self.tree.width)
        finish(released, c.fl_build_tree(&context, &job, &self.tree, unordered))


cdef c.fl_tree_search start_search(
    c.fl_job *job, Recipe recipe, Tree tree, Tree queries, cnp.ndarray out, cnp.ndarray indices
) noexcept:
    cdef c.fl_tree_search search
    start(job, recipe, out, 2)
    attach(job, c.FL_OUT, out, 2)
    attach(job, c.FL_INDICES, indices, 2)
    job.same_rows = queries is None
    search.tree, search.leaves = &tree.tree, NULL
    search.queries = &tree.tree if queries is None else &queries.tree
    return search


cdef double tree_steps(const c.fl_tree_search *search, Py_ssize_t found) noexcept:
    """Count the terms of queries that find so many points, in some leaves more for each axis."""
    cdef double width = search.tree.width
    cdef double points = min(<double>search.tree.count, (found + c.FL_LEAF) * 2.0**width)
    return search.queries.count * points * (width + 1)


def nearest_in_tree(recipe, tree, queries, distances, indices, double ceiling, leaves=None):
    """Without `queries`, the tree's points search each other."""
    cdef c.fl_job job
    cdef c.fl_tree_search search = start_search(&job, recipe, tree, queries, distances, indices)
    cdef Py_ssize_t k = distances.shape[1]
    search.leaves = <Py_ssize_t *>data_of(leaves)
    cdef fl_context context = context_for(&job)
    released = release_gil(tree_steps(&search, k))
    finish(released, c.fl_nearest_in_tree(&context, &job, &search, k, ceiling))


cdef c.fl_neighbour_lists lists_of(cnp.ndarray distances, cnp.ndarray indices) noexcept:
    return c.fl_neighbour_lists(<char *>data_of(distances), <Py_ssize_t *>data_of(indices))


def within_tree(recipe, tree, queries, radii, rooms, distances, indices, bint pairs):
    cdef c.fl_job job
    cdef c.fl_tree_search search = start_search(&job, recipe, tree, queries, radii, rooms)
    cdef c.fl_neighbour_lists lists = lists_of(distances, indices)
    cdef fl_context context = context_for(&job)
    released = release_gil(tree_steps(&search, search.tree.count))
    finish(released, c.fl_within_tree(&context, &job, &search, &lists, pairs))


def within(distances, indices, recipe, plan, x, y, radii, rooms, Py_ssize_t first, shortcut):
    cdef c.fl_job job
    cdef c.fl_shortcut room
    cdef c.fl_neighbour_lists lists = lists_of(distances, indices)
    start_all_pairs(&job, recipe, plan, x, y, radii, 2)
    attach(&job, c.FL_INDICES, rooms, 2)
    attach_shortcut(&job, &room, shortcut)
    cdef fl_context context = context_for(&job)
    released = release_gil(steps_of(&job))
    finish(released, c.fl_within(&context, &job, &lists, first))


def sort_neighbours(cnp.ndarray distances, cnp.ndarray indices, cnp.ndarray offsets):
    cdef c.fl_neighbour_lists lists = lists_of(distances, indices)
    cdef Py_ssize_t size = 0 if distances is None else distances.itemsize, count = len(offsets) - 1
    cdef fl_context context = new_context()
    released = release_gil(16.0 * (<Py_ssize_t *>offsets.data)[count] + count)
    status = c.fl_sort_neighbours(&context, &lists, size, <Py_ssize_t *>offsets.data, count)
    finish(released, status)
