"""One table of calls, with every public function in it, that can be made at any size.

An array is described by a letter for each axis:

    *  leading axes that broadcast     n  rows      m  another number of rows
    +  leading axes that do not        k  columns   c  n (n - 1) / 2
    a digit: that length               p  the smaller of n and k
                                       q  n, or 0 if k is
"""

import functools
import inspect
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastlinalg import indexing, linalg
from fastlinalg.spatial import KDTree, distance

MODULES = (distance, linalg, indexing)


class Size(NamedTuple):
    batch: tuple
    n: int
    k: int

    def shape(self, axes):
        n, k = self.n, self.k
        lengths = {"n": n, "k": k, "m": n + 3, "c": n * (n - 1) // 2, "p": min(n, k), "q": k and n}
        core = [int(lengths.get(axis, axis)) for axis in axes.lstrip("*+")]
        return (*self.batch, *core) if axes[:1] in ("*", "+") else tuple(core)

    def count(self, axes):
        return math.prod(self.shape(axes))


# The ways in which a job can be large, each for a scale s.
SHAPES = {
    "many tiny": lambda s: Size((s,), 3, 3),
    "many small": lambda s: Size((s,), 13, 13),
    "many medium": lambda s: Size((s,), 70, 50),
    "one large": lambda s: Size((), s, s),
    "long rows": lambda s: Size((), 6, s),
    "short rows": lambda s: Size((), s, 3),
}


def _numbers(rng, shape, dtype):
    if dtype.kind in "biu":
        return rng.integers(-9 * (dtype.kind == "i"), 2 if dtype.kind == "b" else 10, shape)
    real = rng.standard_normal(shape)
    return real + 1j * rng.standard_normal(shape) if dtype.kind == "c" else real


def _symmetric(rng, shape, dtype):
    upper = np.triu(_numbers(rng, shape, dtype), 1)
    return upper + upper.mT.conj()


def _dominant(a):
    """Add so much to the diagonal that the matrices are well conditioned."""
    return a + 20 * max(a.shape[-2:]) * np.eye(*a.shape[-2:], dtype=int)


def _separated(a):
    """Set the diagonal so far apart that rounding hardly turns an eigenvector."""
    return a + 200 * np.arange(1, a.shape[-1] + 1) * np.eye(*a.shape[-2:], dtype=int)


def _dependent(a):
    """Repeat the first column in the last."""
    a[..., -1:] = a[..., :1]
    return a


# Each takes a generator, a shape and a dtype. What is in ELEMENTWISE can be reshaped.
ELEMENTWISE = {
    "numbers": _numbers,
    "positive": lambda *args: np.abs(_numbers(*args)) + 1,
    "sparse": lambda rng, shape, dtype: _numbers(rng, shape, dtype) * (rng.random(shape) < 0.4),
    "bits": lambda rng, shape, _: rng.random(shape) < 0.5,
}
MATRICES = {
    "distances": lambda *args: np.abs(_symmetric(*args)),
    "definite": lambda *args: _dominant(_symmetric(*args)),
    "factor": lambda *args: _dominant(_numbers(*args)),
    "band": lambda *args: _numbers(*args) + 50 * (np.arange(4) == 1)[:, None],
    "dependent": lambda *args: _dependent(_numbers(*args)),
    "separated": lambda *args: _separated(_numbers(*args)),
    "general": lambda *args: np.roll(_dominant(_numbers(*args)), 1, -2),
}


def values(kind, shape, dtype, n, rng):
    """Return a random operand. Indices are below `n`."""
    if kind == "indices":
        return rng.integers(0, max(n, 1), shape)
    if kind == "bytes":
        return rng.integers(0, 256, shape, np.uint8)
    if kind == "mask":
        return np.asarray(rng.random(shape) < 0.5)
    return np.asarray((ELEMENTWISE | MATRICES)[kind](rng, shape, np.dtype(dtype))).astype(dtype)


def repeated(kind, shape, dtype, n, rng):
    """Return an operand with few distinct values, in a fraction of the time."""
    if kind == "band" and len(shape) == 2:
        return np.array([[1], [9], [2], [1]], dtype).repeat(shape[1], 1)
    if kind in MATRICES and len(shape) == 2:
        a = np.full(shape, 1, dtype)
        a[1::2, ::2], a[::2, 1::2] = 2, 2 + (kind in ("factor", "general"))
        np.fill_diagonal(a, 0 if kind == "distances" else 4 * max(shape))
        return a
    block = values(kind, (99, *shape[1:]) if kind in MATRICES else (100_003,), dtype, n, rng)
    size = math.prod(shape)
    return np.tile(block.ravel(), -(-size // block.size))[:size].reshape(shape)


@dataclass
class Call:
    function: Callable
    operands: list  # the kind and the axes of each
    results: list  # the axes of each; none for an update in place
    work: str  # the axes whose lengths multiply to the number of steps
    options: dict = field(default_factory=dict)
    arrange: Callable = lambda *arrays: arrays  # into arguments; a last dict holds keywords
    summarize: Callable = lambda result, *arrays: result  # where its shape depends on the values
    entry_steps: int = 0  # what each entry of a batch costs where no kernel takes the whole
    has_reference: bool = True  # or else its family's own tests check its values

    def __call__(self, *arrays, **options):
        """Return a tuple of results. That of an update is its target."""
        *arguments, last = self.arrange(*arrays)
        if isinstance(last, dict):
            result = self.function(*arguments, **(last | self.options | options))
        else:
            result = self.function(*arguments, last, **(self.options | options))
        result = self.summarize(result, *arrays)
        return arrays[:1] if result is None else result if isinstance(result, tuple) else (result,)

    def takes(self, parameter):
        return parameter in inspect.signature(self.function).parameters

    def takes_batches(self):
        return any(axes[:1] in ("*", "+") for _, axes in self.operands)

    def arrays(self, size, dtype=np.float64, seed=0, make=values):
        rng = np.random.default_rng(seed)
        return [make(kind, size.shape(axes), dtype, size.n, rng) for kind, axes in self.operands]

    def elements(self, size):
        """Return the number of elements that are given and returned."""
        return sum(map(size.count, [axes for _, axes in self.operands] + self.results))

    def steps(self, size):
        return max(size.count(self.work), self.elements(size), size.count("*") * self.entry_steps)

    def largest(self, shape, elements, steps=math.inf):
        """Return the largest size of one of SHAPES within limits, or None if it never grows."""
        grow, low, high = SHAPES[shape], 3, 2**62
        if self.elements(grow(low)) == self.elements(grow(high)):
            return None
        while high - low > 1:
            size = grow(middle := (low + high) // 2)
            fits = self.elements(size) <= elements and self.steps(size) <= steps
            low, high = (middle, high) if fits else (low, middle)
        return grow(low)


CALLS = {}


def _function(name):
    """Return a public function, or one that builds a tree and calls a method of that."""
    if not name.startswith("KDTree."):
        [function] = [vars(module)[name] for module in MODULES if name in module.__all__]
        return function
    method = getattr(KDTree, name.removeprefix("KDTree."))
    return functools.wraps(method)(lambda data, *args, **kw: method(KDTree(data), *args, **kw))


def _add(names, signature, work="", arrange=Call.arrange, has_reference=True, **options):
    """Enter a call under each of some names. The first word of a name is the function's."""
    operands, _, results = signature.partition("->")
    operands = [tuple(operand.split(":")) for operand in operands.split()]
    for name in names.split(", "):
        CALLS[name] = Call(
            _function(name.split()[0]), operands, results.split(), work, options, arrange
        )
        CALLS[name].has_reference = has_reference


def _with_form(x, y, form):
    return x, y, "mahalanobis", {"VI": form}


_ONE_SET = "numbers:*nk -> *c"
_TWO_SETS = "numbers:*nk numbers:*mk -> *nm"
_PAIRS = "numbers:*nk numbers:*nk -> *n"
_add("pdist", _ONE_SET, "*ck")
_add("pdist seuclidean", _ONE_SET, "*ck", metric="seuclidean")
_add("pdist dice", "bits:*nk -> *c", "*ck", metric="dice")
_add("cdist", _TWO_SETS, "*nmk", metric="minkowski", p=2.7)
_add("cdist cosine", _TWO_SETS, "*nmk", metric="cosine")
_add("cdist mahalanobis", "numbers:*nk numbers:*mk definite:kk -> *nm", "*nmk", _with_form)
_add("cdist of one row", "numbers:*1k numbers:*nk -> *1n", metric="cityblock")
_add("paired_distances", _PAIRS)
_add("paired_distances seuclidean", _PAIRS, metric="seuclidean")
_add("nearest", "numbers:*nk numbers:*mk -> *n2 *n2", "*nmk", k=2)
_add("nearest within", "numbers:*mk -> *m2 *m2", "*mmk", k=2, metric="cityblock")
_add("nearest to one row", "numbers:*1k numbers:*mk -> *12 *12", k=2)
_add("within", "numbers:*nk numbers:*mk -> *n", "*nmk", radius=0.125)
_add("nearest periodic", "numbers:*nk numbers:*mk -> *n2 *n2", "*nmk", k=2, boxsize=1.5)
_add("pdist_grad", "numbers:+nk numbers:+c -> +nk", "*ck")
_add("cdist_grad", "numbers:*nk numbers:*mk numbers:+nm -> *nk *mk", "*nmk")
_add("paired_distances_grad", "numbers:*nk numbers:*nk numbers:+n -> *nk *nk")
_add("squareform", "numbers:c -> nn")
_add("squareform back", "distances:nn -> c")
_add("braycurtis, canberra, chebyshev, cityblock, correlation, cosine", _PAIRS)
_add("euclidean, sqeuclidean", _PAIRS)
_add("minkowski", _PAIRS, p=3)
_add("hamming", "sparse:*nk sparse:*nk -> *n")
_add("dice, jaccard, rogerstanimoto, russellrao, sokalsneath, yule", "bits:*nk bits:*nk -> *n")
_add("jensenshannon", "positive:*nk positive:*nk -> *n", axis=-1)
_add("seuclidean", "numbers:*nk numbers:*nk positive:k -> *n")
_add("mahalanobis", "numbers:*nk numbers:*nk definite:kk -> *n", "*nkk")

_add("lu_factor", "general:*nk -> *nk *p", "*nkp")
_add("lu", "general:*nk -> *qq *np *pk", "*nkp")
_add("lu permuted", "general:*nk -> *np *pk", "*nkp", permute_l=True)
_add("lu_unpack", "numbers:*nk indices:*p -> *qq *np *pk")
_add("lu_solve", "factor:*nn indices:*n numbers:*nk -> *nk", "*nnk", lambda a, p, b: ((a, p), b))
_add("cholesky", "definite:*nn -> *nn", "*nnn")
_add("cho_factor", "definite:*nn -> *nn *", "*nnn", lower=True)
_add("cho_solve", "factor:*nn numbers:*nk -> *nk", "*nnk", lambda c, b: ((c, False), b))
_add("solve", "general:*nn numbers:*nk -> *nk", "*nnn")
_add("solve with one matrix", "general:nn numbers:*nk -> *nk", "*nnk")
_add("solve pos", "definite:*nn numbers:*nk -> *nk", "*nnn", assume_a="pos")
_add("solve her", "definite:*nn numbers:*nk -> *nk", "*nnn", assume_a="her")
_add("solve_triangular", "factor:*nn numbers:*nk -> *nk", "*nnk", lower=True)
_add("solve_banded", "band:*4n numbers:*nk -> *nk", "*nk9", lambda ab, b: ((2, 1), ab, b))
_add("qr", "general:*nk -> *np *pk", "*nkp", mode="economic")
_add("lstsq", "general:*mn numbers:*mk -> *nk *k * *n", "*mnn")
_add("matmul", "numbers:*nk numbers:*km -> *nm", "*nkm")
_add("matmul transposed", "numbers:*nk numbers:*mk -> *nm", "*nkm", lambda a, b: (a, b.mT))
_add("inv", "general:*nn -> *nn", "*nnn")
_add("inv pos", "definite:*nn -> *nn", "*nnn", assume_a="pos")
_add("det", "general:*nn -> *", "*nnn")
_add("slogdet", "general:*nn -> * *", "*nnn")
_add("eigh", "separated:*nn -> *n *nn", "*nnn9")
_add("eigh of a pair", "separated:*nn definite:*nn -> *n *nn", "*nnn9", lower=False)
_add("eigvalsh", "definite:*nn -> *n", "*nnn2")
_add("pinvh", "definite:*nn -> *nn", "*nnn9")
_add("svd", "separated:*nk -> *np *p *pk", "*nkp9", full_matrices=False)
_add("svdvals", "numbers:*nk -> *p", "*nkp4")
_add("pinv", "general:*nk -> *kn", "*nkp9")
_add("polar", "general:*nk -> *nk *kk", "*nkp9")
_add("triu, tril", "numbers:*nk -> *nk")
_add("laswp", "numbers:*nk indices:*n -> *nk")
_add("pivots_to_permutation", "indices:*n -> *n")

_add("take", "numbers:*nk indices:n -> *nk", axis=-2)
_add("take flat", "numbers:nk indices:*nk -> *nk", mode="clip")
_add("index", "numbers:*nk indices:n -> *nk", "", lambda a, i: (a, np.s_[..., i, :]))
_add("index by mask", "numbers:+nk mask:+nk -> +nk")
_add("nonzero, flatnonzero, argwhere", "sparse:*nk -> *nk")
_add("count_nonzero", "sparse:*nk -> *k", axis=-2)
_add("index_put", "numbers:+nk indices:n numbers:*nk", "", lambda a, i, v: (a, np.s_[..., i, :], v))
_add("index_put by mask", "numbers:+nk mask:+nk numbers:1", accumulate=True)
_add("index_add, index_copy", "numbers:+nk indices:n numbers:*nk", axis=-2)
_add("index_reduce", "numbers:+nk indices:n numbers:*nk", reduce="max", axis=-2)
_add(
    "index_reduce anew",
    "numbers:+nk indices:n numbers:*nk",
    reduce="min",
    axis=-2,
    include_self=False,
)
_add("index_fill", "numbers:+nk indices:n numbers:", axis=-2)


def _with_tree(x, y):
    return x, KDTree(y)


# Options with kernels of their own, and the tree, for which a result stands for what it holds.
_add_more = functools.partial(_add, has_reference=False)
_add_more("pdist bit_jaccard", "bytes:*nk -> *c", "*ck", metric="bit_jaccard")
_add_more(
    "nearest bit_hamming", "bytes:*nk bytes:*mk -> *n2 *n2", "*nmk", k=2, metric="bit_hamming"
)
_add_more("pdist_grad periodic", "numbers:+nk numbers:+c -> +nk", "*ck", boxsize=1.5)
_add_more("lstsq dependent", "dependent:*nm numbers:*nk -> *mk * *n", "*mnn9")
_add_more("index_reduce mean", "numbers:+nk indices:n numbers:*nk", reduce="mean", axis=-2)
_add_more("KDTree.query", "numbers:mk numbers:*nk -> *n2 *n2", "*nmk", k=2)
_add_more(
    "KDTree.query_ball_point", "numbers:mk numbers:*nk -> *n", "*nmk", r=0.125, return_length=True
)
_add_more("KDTree.query_pairs", "numbers:nk -> n2", "ck", r=0.125, output_type="ndarray")
_add_more("KDTree.query_ball_tree", "numbers:nk numbers:mk -> n", "nmk", _with_tree, r=0.125)
_add_more("KDTree.count_neighbors", "numbers:nk numbers:mk -> n", "nmk", _with_tree, r=[0.1, 0.2])
_add_more(
    "KDTree.sparse_distance_matrix",
    "numbers:nk numbers:mk -> n3",
    "nmk",
    _with_tree,
    max_distance=0.125,
    output_type="ndarray",
)


def _counts(graph, x, y):
    batch = np.broadcast_shapes(np.shape(x)[:-2], np.shape(y)[:-2])
    return np.diff(graph[2]).reshape(*batch, np.shape(x)[-2])


CALLS["within"].summarize = _counts
CALLS["KDTree.query_ball_tree"].summarize = lambda lists, *_: np.fromiter(
    itertools.chain(*lists), int
)
CALLS["pdist seuclidean"].entry_steps = 3 * 10**5
CALLS["solve her"].entry_steps = 10**3
