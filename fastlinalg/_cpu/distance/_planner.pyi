from typing import Literal

from fastlinalg._contract import Array, Shape
from fastlinalg._cpu.distance._native import Plan, Recipe

class GradientPlan:
    method: Literal["mutual", "negated", "each side"]
    parts: tuple[int, ...]
    measures_first: bool
    slab: Shape | None
    exponent: int

def plan_paired(recipe: Recipe, x: Array, y: Array | None) -> Plan: ...
def plan_all_pairs(recipe: Recipe, x: Array, y: Array | None, rearranges: bool = True) -> Plan: ...
def plan_gradients(recipe: Recipe, x: Array, y: Array | None, is_paired: bool) -> GradientPlan: ...
def plan_tree(
    recipe: Recipe, x: Array, y: Array, k: int, passes: float, queries: float
) -> tuple[float, int]: ...
