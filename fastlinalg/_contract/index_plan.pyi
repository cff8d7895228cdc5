from typing import Any, Generic, Self

from fastlinalg._contract import ArrayT, Shape

class IndexPlan(Generic[ArrayT]):
    """The slices of an array that a key selects. Indices and masks may be on the host."""

    view: ArrayT  # the array after the key's integers, slices and new axes
    axes: tuple[int, ...]  # those of `view` that are indexed, ascending
    caller_axes: tuple[int, ...]  # the same, as the caller's array numbers them
    # For each of `axes`, neither broadcast nor checked yet. On the CPU, one array may count through
    # all the axes in C order.
    indices: tuple[ArrayT, ...]
    mask: ArrayT | None  # in place of `indices`, if it is the key's one array
    counts: Any  # the back end's own, of the mask
    index_shape: Shape  # that of the broadcast indices, or the mask's total
    position: int  # where `index_shape` stands in `shape`, among the other axes of `view`
    shape: Shape  # that of a[key]
    is_basic: bool  # whether a[key] is `view` itself
    is_scalar: bool  # and whether it is a scalar

    def with_view(self, view: ArrayT) -> Self:
        """Return the same selection from another array with as many axes."""
    def with_indices(self, indices: tuple[Any, ...], index_shape: Shape) -> Self:
        """Return the selection of these indices, along the same axes."""
    def with_mask(self, mask: ArrayT, counts: Any) -> Self:
        """Return the selection of this mask, along the same axes."""
    def of_vector(self, vector: ArrayT) -> Self:
        """Return the same selection, along one axis, from a vector with an item for each slice."""
