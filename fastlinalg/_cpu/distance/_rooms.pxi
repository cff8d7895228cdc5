# The part of _native that keeps the books of a search by radius: see `_radius.Search`. All arrays
# are contiguous.

cdef struct Room:
    Py_ssize_t place, end


cdef inline int poll(Py_ssize_t query) except -1:
    return PyErr_CheckSignals() if query & 0xFFFF == 0xFFFF else 0


def open_rooms(cnp.ndarray rooms, Py_ssize_t room):
    """Give each query a room of this size."""
    cdef Room *own = <Room *>rooms.data
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(rooms) // 2):
        own[i] = Room(i * room, (i + 1) * room)
        poll(i)


def count_rooms(cnp.ndarray rooms, Py_ssize_t room, cnp.ndarray offsets):
    """After a pass over those, write the offsets of all it found. Return the most for one query."""
    cdef const Room *own = <const Room *>rooms.data
    cdef Py_ssize_t *sums = <Py_ssize_t *>offsets.data
    cdef Py_ssize_t i, most = 0
    sums[0] = 0
    for i in range(cnp.PyArray_SIZE(rooms) // 2):
        sums[i + 1] = sums[i] + own[i].place - i * room
        most = max(most, sums[i + 1] - sums[i])
        poll(i)
    return most


def fit_rooms(cnp.ndarray rooms, cnp.ndarray offsets):
    """Give each query the room from its offset to the next."""
    cdef Room *own = <Room *>rooms.data
    cdef const Py_ssize_t *sums = <const Py_ssize_t *>offsets.data
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(rooms) // 2):
        own[i] = Room(sums[i], sums[i + 1])
        poll(i)


def are_full(cnp.ndarray rooms):
    """Return whether a pass has found just as many as each room holds."""
    cdef const Room *own = <const Room *>rooms.data
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(rooms) // 2):
        if own[i].place != own[i].end:
            return False
        poll(i)
    return True


def empty_rooms(cnp.ndarray kept, Py_ssize_t room, cnp.ndarray offsets, cnp.ndarray result):
    """Move the lists that fit in their rooms, of one size, to their offsets in the result."""
    cdef const Py_ssize_t *sums = <const Py_ssize_t *>offsets.data
    cdef Py_ssize_t i, count, size = cnp.PyArray_ITEMSIZE(kept)
    for i in range(cnp.PyArray_SIZE(offsets) - 1):
        count = sums[i + 1] - sums[i]
        if count <= room:
            memcpy(result.data + sums[i] * size, kept.data + i * room * size, count * size)
