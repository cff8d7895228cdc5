from collections.abc import Callable

from fastlinalg._contract import Array
from fastlinalg._contract.distance import Metric
from fastlinalg._cpu.distance._native import Recipe

def recipe_of(metric: Metric, x: Array, y: Array | None) -> Recipe: ...
def paired(metric: Metric, x: Array, y: Array, out: Array) -> None: ...
def all_pairs(metric: Metric, x: Array, y: Array | None, out: Array) -> None: ...
def write_all_pairs(recipe: Recipe, x: Array, y: Array | None, out: Array) -> None: ...
def search(
    reduce: Callable[..., None],
    recipe: Recipe,
    x: Array,
    y: Array | None,
    distances: Array,
    indices: Array,
    k: int,
) -> None: ...
