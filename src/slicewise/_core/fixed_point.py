"""Sums of tensors that do not depend on the order in which a device adds.

A GPU's scattered and running sums of floats differ from run to run. Those of integers cannot, so
terms are counted in units of 2⁻⁶¹ of the sum of their sizes, which is finer than float64 adds.
"""

from torch import Tensor


def units_of(terms: Tensor, dim: int) -> Tensor:
    """Return the unit for the float64 terms along an axis, which is kept with length 1."""
    return (terms.abs().sum(dim, keepdim=True) * 2.0**-61).clamp_(min=2.0**-1022)


def whole(counts: Tensor) -> Tensor:
    return counts.round().long()


def running_sums(terms: Tensor, dim: int) -> Tensor:
    units = units_of(terms, dim)
    return whole(terms / units).cumsum(dim) * units


def scattered_sums(terms: Tensor, places: Tensor, count: int) -> Tensor:
    """Add each row's terms into `count` sums, at their places."""
    units = units_of(terms, 1)
    return (
        places.new_zeros((len(terms), count)).scatter_add_(1, places, whole(terms / units)) * units
    )
