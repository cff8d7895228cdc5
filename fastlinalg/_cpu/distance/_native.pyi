from typing import Any

from fastlinalg._contract import Array, DType
from fastlinalg._contract.distance import Steps
from fastlinalg._cpu.distance._gradients import Side
from fastlinalg._cpu.distance._shortcuts import Shortcut

class Plan:
    shortcut: str | None
    exponent: int
    narrows: bool
    quantized_error: float

class Recipe:
    dtype: DType
    steps: Steps
    columns: int
    width: int
    weights: Array | None
    form: Array | None
    box: Array | None
    slope_needs_distance: bool

    def __init__(
        self,
        dtype: DType,
        columns: int,
        steps: Steps,
        total: float = 1,
        weights: Array | None = None,
        root_weights: Array | None = None,
        form: Array | None = None,
        box: Array | None = None,
    ) -> None: ...
    def is_ready(self, a: Array) -> bool: ...

def ready(recipe: Recipe, x: Array, y: Array | None, raw_y: bool) -> tuple[Array, Array | None]: ...
def paired(recipe: Recipe, plan: Plan, x: Array, y: Array | None, out: Array) -> None: ...
def column_moments(recipe: Recipe, x: Array, y: Array | None, out: Array) -> None: ...
def all_pairs(
    recipe: Recipe, plan: Plan, x: Array, y: Array | None, out: Array, shortcut: Shortcut | None
) -> None: ...
def gradient(
    recipe: Recipe, side: Side, dist: Array | None, parts: Array, negated: Array | None = None
) -> bool: ...
def recompute_gradient(recipe: Recipe, side: Side, out: Array) -> None: ...
def mutual_gradient(
    recipe: Recipe, side: Side, dist: Array | None, x_parts: Array, y_parts: Array
) -> None: ...
def has_wide_integers(a: Array) -> bool: ...
def is_binary(a: Array) -> bool: ...
def join_gradient(recipe: Recipe, x: Array, given: Array, parts: Array, out: Array) -> bool: ...
def to_square(condensed: Array, square: Array) -> None: ...
def to_condensed(square: Array, condensed: Array) -> None: ...
def is_symmetric(square: Array, floating: bool) -> bool: ...

LEAF: int

class Tree:
    points: Array
    indices: Array
    is_regular: bool

    def __init__(self, recipe: Recipe, count: int, has_boxes: bool) -> None: ...
    def load(self, recipe: Recipe, rows: Array, points: Array) -> None: ...
    def build(self, recipe: Recipe, unordered: int) -> None: ...

def nearest_in_tree(
    recipe: Recipe,
    tree: Tree,
    queries: Tree | None,
    distances: Array,
    indices: Array,
    ceiling: float,
    leaves: Array | None = None,
) -> None: ...
def within_tree(
    recipe: Recipe,
    tree: Tree,
    queries: Tree | None,
    radii: Array,
    rooms: Array,
    distances: Array | None,
    indices: Array | None,
    pairs: bool,
) -> None: ...
def nearest(*search: Any) -> None: ...
def within(distances: Array | None, indices: Array | None, *search: Any) -> None: ...
def open_rooms(rooms: Array, room: int) -> None: ...
def count_rooms(rooms: Array, room: int, offsets: Array) -> int: ...
def fit_rooms(rooms: Array, offsets: Array) -> None: ...
def are_full(rooms: Array) -> bool: ...
def empty_rooms(kept: Array, room: int, offsets: Array, result: Array) -> None: ...
def sort_neighbours(distances: Array | None, indices: Array, offsets: Array) -> None: ...
