"""KDTree: SciPy's interface over our k-d tree."""

import itertools
import math
import operator
import pickle
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastlinalg import _cpu, _validate
from fastlinalg._contract import Array
from fastlinalg._contract.distance import BY_NAME, Neighbours, Wanted
from fastlinalg._cpu import _passes, _runtime
from fastlinalg._cpu._limits import check_size
from fastlinalg.spatial import _arguments, _metrics
from fastlinalg.spatial._point_index import PointIndex, check_finite
from fastlinalg.spatial._within import checked_radii

_FORMAT = 1  # of a pickle
_FLOAT64 = _arguments.FLOAT64
_INT_IN_LIST, _PAIR_IN_SET, _ENTRY_IN_DICT = 48, 180, 230  # bytes of Python's objects
_PYTHON_SLAB = 1 << 16  # numbers that become objects between looks for Ctrl-C


def _points(value: object, name: str) -> Array:
    rows = _arguments.points(_cpu, value, name, BY_NAME["euclidean"])
    if rows.dtype.kind == "c":
        raise TypeError(f"KDTree does not work with complex data; got {name} of {rows.dtype}")
    return _arguments.real_array(_cpu, rows, name)


def _order(p: object) -> float:
    order = _metrics.real_number(p, "p")
    if not order >= 1:
        raise ValueError(f"p must be between 1 and inf; got {order}")
    return order


def _threads(workers: int | None) -> int:
    count = -1 if workers is None else operator.index(workers)
    if count < 1 and count != -1:
        raise ValueError(f"Invalid number of workers {count}, must be -1 or > 0")
    return count if count > 0 else _runtime.threads()


def _ranks(k: Any) -> tuple[int, Array | None]:
    """Return the last rank that is wanted, and all of them unless they are the first so many."""
    if type(k) is int and k > 0:
        return k, None
    ranks = np.asarray(k)
    is_whole = ranks.dtype.kind in "iu" or (ranks.dtype.kind == "f" and (ranks == ranks // 1).all())
    if not (is_whole and ranks.ndim <= 1 and ranks.size and ranks.min() >= 1):
        raise ValueError(f"k must be an integer or a sequence of integers, from 1 on; got {k!r}")
    return int(ranks.max()), ranks.astype(np.intp) if ranks.ndim else None


def _weights(value: object, count: int) -> Array | None:
    weights = None if value is None else _arguments.real_array(_cpu, value, "weights").astype(float)
    if weights is not None and weights.shape != (count,):
        raise ValueError(f"weights must have one per point, {count}; got shape {weights.shape}")
    return weights


def _check_choice(output_type: str, choices: tuple[str, ...]) -> None:
    if output_type not in choices:
        raise ValueError(f"output_type must be one of {', '.join(choices)}; got {output_type!r}")


def _lists(found: Neighbours) -> Iterator[list[int]]:
    check_size((len(found.indices), _INT_IN_LIST), np.uint8)
    return (found.indices[a:b].tolist() for a, b in itertools.pairwise(found.offsets.tolist()))


class KDTree:
    """A k-d tree, for repeated searches among the same points.

    It has the methods and results of `scipy.spatial.KDTree`. Searches are always exact, ties go by
    index, and any number of threads may search at once.

    Parameters
    ----------
    data : array_like, shape (n, m)
        The points, which must be finite. The tree keeps its own copy.
    leafsize, compact_nodes, copy_data, balanced_tree
        Accepted for SciPy's sake. They have no effect.
    boxsize : float or array_like, shape (m,), optional
        The lengths of a periodic box, with 0 for a coordinate that is not periodic. Points may lie
        outside it.

    Attributes
    ----------
    n, m : int
        The numbers of points and of coordinates.
    boxsize : ndarray or None
        The box's length in each coordinate.
    leafsize : int
        As given.

    Notes
    -----
    Where the points have too many dimensions for a tree to prune, it compares all pairs instead, as
    `~fastlinalg.spatial.distance.nearest` does.

    Examples
    --------
    >>> from fastlinalg.spatial import KDTree
    >>> tree = KDTree([[0, 0], [3, 4], [9, 0]], boxsize=10)
    >>> tree.query([0, 0], k=2)
    (array([0., 1.]), array([0, 2]))
    >>> sorted(tree.query_pairs(5))
    [(0, 1), (0, 2)]
    """

    _index_type: type = np.intp  # of a single neighbour

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        if leafsize < 1:
            raise ValueError(f"leafsize must be at least 1; got {leafsize}")
        rows = _points(data, "data")
        if rows.ndim != 2 or not rows.shape[1]:
            raise ValueError(
                f"data must be of shape (n, m), for n points of m > 0 coordinates; got {rows.shape}"
            )
        self._meaning = _validate.meaning(data)
        self._index = PointIndex(rows, self._length(boxsize, "boxsize"))
        self.n, self.m, self.leafsize = len(rows), rows.shape[1], int(leafsize)
        self.boxsize = self._index.box

    @property
    def data(self) -> Array:
        """The points as given, read-only."""
        return self._index.data

    @property
    def indices(self) -> Array:
        """The points' rows in the order of the tree's leaves, read-only."""
        return self._index.order

    @property
    def size(self) -> int:
        """The number of the tree's nodes."""
        return self._index.nodes

    @cached_property
    def mins(self) -> Array:
        """The least of each coordinate."""
        return self._index.extreme(np.minimum)

    @cached_property
    def maxes(self) -> Array:
        """The greatest of each coordinate."""
        return self._index.extreme(np.maximum)

    def __getstate__(self) -> dict[str, Any]:
        known = ("_index", "_meaning", "n", "m", "boxsize", "mins", "maxes")
        return {
            "format": _FORMAT,
            "data": self._index.points(),
            "boxsize": self.boxsize,
            "meaning": self._meaning,
            "attributes": {key: value for key, value in vars(self).items() if key not in known},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        number = state.get("format") if isinstance(state, dict) else None
        if isinstance(number, int) and number > _FORMAT:
            raise pickle.UnpicklingError(
                f"this KDTree was stored in format {number}, by a newer fastlinalg; this one reads "
                f"up to format {_FORMAT}"
            )
        try:
            if number != _FORMAT:
                raise ValueError(f"its format is {number!r}")
            KDTree.__init__(self, state["data"], boxsize=state["boxsize"])
            self._meaning = tuple(state["meaning"])
            vars(self).update(state["attributes"])
        except (KeyError, TypeError, ValueError) as error:
            raise pickle.UnpicklingError(f"this stored KDTree is damaged: {error!r}") from None

    def _length(self, value: Any, name: str) -> Any:
        """Return a radius or a box, unless it is in another unit than the points."""
        _arguments.check_unit(self._meaning[0], value, name)
        return value

    def _radii(self, r: object, name: str) -> Array:
        """Return one radius for each of the tree's points."""
        return checked_radii(
            _metrics.real_number(self._length(r, name), name), name, (self.n,), _FLOAT64
        )

    def _queries(self, x: object) -> tuple[Array, tuple[int, ...]]:
        """Return the points as a matrix, and the shape of their leading axes."""
        rows = _points(x, "x")
        if type(x) is not np.ndarray:
            _validate.check_meanings([self._meaning, _validate.meaning(x)], "the tree and x")
        if rows.shape[-1:] != (self.m,):
            raise ValueError(
                f"x must consist of vectors of length {self.m} but has shape {rows.shape}"
            )
        check_size(rows.shape[:-1], float)  # the least result, before a pass over all the points
        check_finite(rows, "x")
        matrix = rows[None] if rows.ndim == 1 else _passes.merged(rows, 0, rows.ndim - 1)
        return matrix, rows.shape[:-1]

    def _other(self, other: Any) -> PointIndex:
        """Return another tree's points, to be searched in this one's box."""
        if not isinstance(other, KDTree):
            if not all(hasattr(other, name) for name in ("data", "query_pairs")):
                raise TypeError(f"other must be a KDTree; got {type(other).__name__}")
            other = KDTree(other.data, boxsize=self.boxsize)  # one of SciPy's
        if other.m != self.m:
            raise ValueError(f"the trees must have the same dimensions; got {self.m} and {other.m}")
        _validate.check_meanings([self._meaning, other._meaning], "the two trees")
        index: PointIndex = other._index
        is_same_box = np.array_equal(other.boxsize, self.boxsize)
        return index if is_same_box else PointIndex(index.points(), self.boxsize)

    def query(
        self,
        x: ArrayLike,
        k: int | Sequence[int] = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = np.inf,
        workers: int | None = None,
    ) -> tuple[Any, Any]:
        """Find the nearest neighbours of points.

        Parameters
        ----------
        x : array_like, shape (..., m)
            The points, which must be finite.
        k : int or sequence of int, optional
            The number of neighbours, or the ranks that are wanted, from 1.
        eps : float, optional
            Accepted for SciPy's sake: the result is always exact.
        p : float, optional
            The order of the Minkowski distance, from 1 to inf.
        distance_upper_bound : float, optional
            Only neighbours at a smaller distance count.
        workers : int, optional
            The most threads to use. By default, and for -1, there is no limit but the library's.

        Returns
        -------
        distances : float or ndarray, shape (..., k)
            In increasing order, and infinite where there is no such neighbour. For ``k=1`` there is
            no last axis.
        indices : int or ndarray, shape (..., k)
            The neighbours' rows, and `n` where there is none.
        """
        most, ranks = _ranks(k)
        rows, shape = self._queries(x)
        name = "distance_upper_bound"
        ceiling = _metrics.real_number(self._length(distance_upper_bound, name), name)
        if math.isnan(ceiling):
            raise ValueError("distance_upper_bound must not be NaN")
        distances, indices = _runtime.on_threads(
            _threads(workers), self._index.nearest, rows, min(most, self.n), _order(p), ceiling
        )
        if ranks is not None or most > self.n:
            check_size((2 * len(rows) + 2, most if ranks is None else len(ranks)), float)
            columns = np.minimum(np.arange(most) if ranks is None else ranks - 1, self.n)
            distances = np.append(distances, np.full((len(rows), 1), np.inf), 1)[:, columns]
            indices = np.append(indices, np.full((len(rows), 1), self.n), 1)[:, columns]
        if ranks is not None or most > 1:
            shape += distances.shape[1:]
        if not shape:
            return distances.item(), self._index_type(indices[0, 0])
        return distances.reshape(shape), indices.reshape(shape)

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int | None = None,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """Find all points within a radius of other points.

        Parameters
        ----------
        x : array_like, shape (..., m)
            The centres, which must be finite.
        r : float or array_like, shape (...)
            A point is found if its distance is at most this.
        p, eps, workers
            As in `query`.
        return_sorted : bool, optional
            Accepted for SciPy's sake: the lists are always sorted.
        return_length : bool, optional
            Whether to return only how many points there are, which is much quicker.

        Returns
        -------
        list or ndarray, shape (...)
            For one centre a list of rows, and otherwise an object array of such lists; or their
            lengths. `~fastlinalg.spatial.distance.within` gives the same as flat arrays.
        """
        rows, shape = self._queries(x)
        radii = _passes.merged(checked_radii(self._length(r, "r"), "r", shape, _FLOAT64))
        wanted = "counts" if return_length else "indices"
        found = _runtime.on_threads(
            _threads(workers), self._index.within, rows, radii, _order(p), wanted
        )
        if return_length:
            return np.diff(found.offsets).reshape(shape)[()]
        return np.fromiter(_lists(found), object, len(rows)).reshape(shape)[()]

    def query_ball_tree(
        self, other: "KDTree", r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """Find, for each point of this tree, those of another within a radius.

        Parameters
        ----------
        other : KDTree
            The tree to search.
        r : float
            A point is found if its distance is at most this.
        p, eps
            As in `query`.

        Returns
        -------
        list of list of int
            For each point, the sorted rows of its neighbours in `other`.
        """
        return list(_lists(self._across(other, r, "r", p, "indices")))

    def _across(
        self, other: "KDTree", r: object, name: str, p: float, wanted: Wanted
    ) -> Neighbours:
        radii = self._radii(r, name)
        return self._other(other).within(self._index.points(), radii, _order(p), wanted)

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> Any:
        """Find all pairs of the tree's points that are within a radius of each other.

        Parameters
        ----------
        r : float
            A pair is found if its distance is at most this.
        p, eps
            As in `query`.
        output_type : {"set", "ndarray"}, optional
            The container. An array is much quicker to make.

        Returns
        -------
        set of tuple, or ndarray of shape (pairs, 2)
            The pairs ``(i, j)`` with ``i < j``, in no promised order.
        """
        _check_choice(output_type, ("set", "ndarray"))
        pairs = self._index.pairs(self._radii(r, "r"), _order(p))
        if output_type == "ndarray":
            return pairs
        check_size((len(pairs), _PAIR_IN_SET), np.uint8)
        return {
            pair
            for (part,) in _passes.slabs(pairs, core=1, size=_PYTHON_SLAB)
            for pair in zip(*part.T.tolist(), strict=True)
        }

    def count_neighbors(
        self,
        other: "KDTree",
        r: ArrayLike,
        p: float = 2.0,
        weights: Any = None,
        cumulative: bool = True,
    ) -> Any:
        """Count the pairs of a point of this tree and one of another that are within radii.

        Parameters
        ----------
        other : KDTree
            The second tree, which may be this one.
        r : float or array_like, shape (radii,)
            A pair counts if its distance is at most this.
        p : float, optional
            As in `query`.
        weights : array_like or tuple of two, optional
            A weight for each point, or None, of each tree; or of the one tree. A pair then counts
            as the product of its weights.
        cumulative : bool, optional
            False leaves out of each count the pairs of the radius before it. The radii must then
            not decrease.

        Returns
        -------
        int, float or ndarray
            The count for each radius; a float with weights.
        """
        index, order = self._other(other), _order(p)
        given = checked_radii(self._length(r, "r"), "r", np.shape(r), _FLOAT64)
        if given.ndim > 1:
            raise ValueError(f"r must be a number or 1-dimensional; got shape {given.shape}")
        if not cumulative and (given.ravel()[1:] < given.ravel()[:-1]).any():
            raise ValueError("r must be non-decreasing for non-cumulative counting")
        if weights is not None and not isinstance(weights, tuple):
            if other is not self:
                raise ValueError("two different trees need weights as a tuple, with those of each")
            weights = weights, weights
        own, others = (None, None) if weights is None else weights
        own, others = _weights(own, self.n), _weights(others, other.n)

        radii, places = np.unique_inverse(given.ravel())
        counts = index.histogram(self._index.points(), radii, order, own, others)
        if cumulative:
            counts = counts.cumsum()[places]
        else:
            counts = counts[places] * (np.diff(places, prepend=-1) > 0)
        return counts if given.ndim else counts.item()

    def sparse_distance_matrix(
        self, other: "KDTree", max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> Any:
        """Compute the distances from this tree's points to another's, up to a limit.

        Parameters
        ----------
        other : KDTree
            The second tree, which may be this one.
        max_distance : float
            A pair is listed if its distance is at most this.
        p : float, optional
            As in `query`.
        output_type : str, optional
            "dok_matrix", "coo_matrix", "dok_array" or "coo_array" of `scipy.sparse`; "dict"; or
            "ndarray", for records with the fields ``i``, ``j`` and ``v``.

        Returns
        -------
        sparse matrix, dict or ndarray
            The distances.
        """
        sparse_types = ("dok_matrix", "coo_matrix", "dok_array", "coo_array")
        _check_choice(output_type, (*sparse_types, "dict", "ndarray"))
        v, j, offsets = self._across(other, max_distance, "max_distance", p, "distances")
        check_size((len(v), _ENTRY_IN_DICT if output_type[0] == "d" else 48), np.uint8)
        i = np.repeat(np.arange(self.n), np.diff(offsets))
        if output_type == "dict":
            return dict(zip(zip(i.tolist(), j.tolist(), strict=True), v.tolist(), strict=True))
        if output_type == "ndarray":
            records = np.empty(
                len(v), np.dtype([("i", np.intp), ("j", np.intp), ("v", float)], align=True)
            )
            records["i"], records["j"], records["v"] = i, j, v
            return records
        import scipy.sparse

        kind = getattr(scipy.sparse, "coo" + output_type[3:])
        return kind((v, (i, j)), shape=(self.n, other.n)).asformat(output_type[:3])


class cKDTree(KDTree):
    """The same as `KDTree`, under SciPy's other name for it."""

    _index_type = int

    def __init__(self, data: ArrayLike, leafsize: int = 16, *args: Any, **kwargs: Any) -> None:
        super().__init__(data, leafsize, *args, **kwargs)
