"""Forward plus backward through fastlinalg.torch, beside PyTorch's own functions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.distance import points
from benchmarks.timing import Case, optional, tensor

torch = optional("torch")


def both_ways(function: str, shapes: list[tuple[int, int]], **options: Any) -> Case:
    from fastlinalg import torch as ours

    leaves = [tensor(points(*s, np.float32, i)).requires_grad_() for i, s in enumerate(shapes)]

    def run(module: Any) -> Any:
        result = getattr(module, function)(*leaves, **options)
        return torch.autograd.grad(result.sum(), leaves)

    exact = ", exact mode" if "compute_mode" in options else ""
    name = f"{function} {' x '.join(map(str, shapes[0]))} float32 p={options['p']}{exact}"
    return Case(name, lambda: run(ours), {"torch": lambda: run(torch)})


def cases() -> Iterator[Case]:
    if not torch:
        return
    large, small = (2048, 2048), (64, 16)
    yield both_ways("pdist", [large], p=2)
    yield both_ways("pdist", [large], p=1)
    yield both_ways("pdist", [small], p=2)
    yield both_ways("cdist", [large, large], p=2)
    yield both_ways("cdist", [large, large], p=2, compute_mode="donot_use_mm_for_euclid_dist")
    yield both_ways("cdist", [large, large], p=1)
    yield both_ways("pairwise_distance", [large, large], p=2, eps=0)
