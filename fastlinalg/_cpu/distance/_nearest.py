"""The nearest neighbours, from whichever source is quicker."""

from fastlinalg._contract import Array
from fastlinalg._contract.distance import Metric
from fastlinalg._cpu.distance import _native, _pairs, _trees


def nearest(metric: Metric, x: Array, y: Array | None, distances: Array, indices: Array) -> None:
    """Write each row's nearest rows, as many as the results have columns."""
    recipe, k = _pairs.recipe_of(metric, x, y), distances.shape[-1]
    forest = _trees.forest_if_it_pays(recipe, x, y, distances.shape[:-2], k)
    if forest is None:
        return _pairs.search(_native.nearest, recipe, x, y, distances, indices, k)
    for place, tree, queries in forest:
        _trees.nearest(recipe, tree, queries, distances[place], indices[place])
