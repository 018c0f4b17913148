"""What a metric on the line offers, and one made from the caller's function."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.types import Floats

Pair: TypeAlias = tuple[Floats, Floats]

ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Lines:
    """One sample on several lines: (lines, points) float64 values, sorted along each line.

    The weights have the same shape and order, and add to 1. None stands for equal weights.
    """

    values: Floats
    weights: Floats | None = None

    def masses(self) -> Floats:
        """Return the weights, spelled out if they are equal."""
        shape = self.values.shape
        return np.full(shape, 1 / shape[1]) if self.weights is None else self.weights

    def levels(self) -> Floats:
        """Return the CDF at each value. It ends at exactly 1, and equal weights give one row."""
        count = self.values.shape[1]
        if self.weights is None:
            levels: Floats = np.arange(1.0, count + 1)[None]
        else:
            levels = np.cumsum(self.weights, axis=1)
        levels /= levels[:, -1:].copy()
        return levels


@dataclass(frozen=True, eq=False)
class LineGradients:
    """The distance on each line, and its derivatives in both samples' values and weights.

    They are 0 where the distance is. Those in the weights may be off by a constant on each line.
    """

    distances: Floats
    values: Pair
    weights: Pair | None = None


class LineMetric(ABC):
    """A distance between two weighted samples on the line. Methods run on several threads."""

    @property
    def natural_order(self) -> float:
        """The order with which `Sliced` averages it by default."""
        return 1.0

    @property
    def invariant(self) -> bool:
        """Whether it is known not to change when both samples are shifted or reflected."""
        return False

    @property
    def precision(self) -> float:
        """A typical relative error of its distances."""
        return ROUNDING

    @property
    def differentiable(self) -> bool:
        return type(self).gradients is not LineMetric.gradients

    @abstractmethod
    def distances(self, first: Lines, second: Lines) -> Floats:
        """Return the distance on each line."""

    def gradients(self, first: Lines, second: Lines, weights: bool) -> LineGradients:
        """Return the distances and their derivatives; with `weights`, in the weights too."""
        raise InputError(f"metric {self} has no gradient: subclass LineMetric and give `gradients`")


@dataclass(frozen=True)
class FunctionMetric(LineMetric):
    """function(u, v, u_weights, v_weights) on each line, as `scipy.stats.wasserstein_distance`."""

    function: Callable[[Floats, Floats, Floats, Floats], Any]

    def distances(self, first: Lines, second: Lines) -> Floats:
        lines = zip(first.values, second.values, first.masses(), second.masses(), strict=True)
        return np.array([self.function(*line) for line in lines], dtype=np.float64)


MetricLike: TypeAlias = LineMetric | Callable[[Floats, Floats, Floats, Floats], Any]


def as_metric(value: MetricLike) -> LineMetric:
    if isinstance(value, LineMetric):
        return value
    if isinstance(value, type):
        raise InputError(f"metric is the class {value.__name__}: pass {value.__name__}(...)")
    if callable(value):
        return FunctionMetric(value)
    raise InputError(
        "metric must be Wasserstein(p), Cramer(p), L2(smoother), a LineMetric or a function, "
        f"not {value!r}"
    )
