"""Sorting lines on a device, and matching the steps of two quantile functions or CDFs."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from slicewise._backends.cpu.steps import Steps
from slicewise._core.device_arrays import DeviceArray, as_tensor
from slicewise._core.fixed_point import scattered_sums

Pair = tuple[DeviceArray, DeviceArray]


def sort_values(values: DeviceArray) -> DeviceArray:
    return DeviceArray(values.tensor.sort().values)


def sort_with_order(values: DeviceArray) -> Pair:
    # Which of two equal values comes first decides their gradients.
    ordered, order = values.tensor.sort(stable=True)
    return DeviceArray(ordered), DeviceArray(order)


def unsort(ordered: DeviceArray, order: DeviceArray, out: DeviceArray) -> None:
    out.tensor.scatter_(1, order.tensor, ordered.tensor)


@dataclass(frozen=True, eq=False)
class Difference:
    """first − second, with the fields and methods of the host's `Difference`."""

    lengths: DeviceArray
    gaps: DeviceArray
    # The step of either function on each piece, and the inner end at which each piece stops.
    _steps: tuple[Tensor, Tensor]
    _stops: Tensor
    _counts: tuple[int, int]

    @classmethod
    def of(cls, first: Steps, second: Steps, sliver: float | None = None) -> "Difference":
        arrays: list[Any] = [*first, *second]
        device = next(array.tensor.device for array in arrays if isinstance(array, DeviceArray))
        ends, heights, other_ends, other_heights = (as_tensor(array, device) for array in arrays)
        lines, merges = max(len(ends), len(heights)), max(len(ends), len(other_ends))
        counts = ends.shape[1], other_ends.shape[1]
        ends, other_ends = ends.expand(merges, -1), other_ends.expand(merges, -1)
        inner, stops = torch.cat([ends[:, :-1], other_ends[:, :-1]], 1).sort(stable=True)
        last = ends[:, -1:].minimum(other_ends[:, -1:])
        lengths = torch.cat([torch.zeros_like(last), inner, last], 1).diff()
        own = (stops < counts[0] - 1).long()
        if sliver is not None:
            changes = pad(own, (0, 1), value=1) != pad(own, (1, 0))
            lengths.masked_fill_(changes & (lengths <= sliver), 0.0)
        passed = pad(own.cumsum(1), (1, 0))
        others = torch.arange(passed.shape[1], device=device) - passed
        steps = passed.expand(lines, -1), others.expand(lines, -1)
        gaps = heights.expand(lines, -1).gather(1, steps[0])
        gaps -= other_heights.expand(lines, -1).gather(1, steps[1])
        pieces = DeviceArray(lengths.expand(lines, -1)), DeviceArray(gaps)
        return cls(*pieces, steps, stops.expand(lines, -1), counts)

    def to_heights(self, slopes: DeviceArray) -> Pair:
        first, second = map(scattered_sums, [slopes.tensor] * 2, self._steps, self._counts)
        return DeviceArray(first), DeviceArray(second.neg_())

    def to_ends(self, slopes: DeviceArray) -> Pair:
        changes = slopes.tensor.diff().neg_()
        inner = torch.empty_like(changes).scatter_(1, self._stops, changes)
        first, second = inner.tensor_split([self._counts[0] - 1], 1)
        return DeviceArray(pad(first, (0, 1))), DeviceArray(pad(second, (0, 1)))
