"""Exact kernel matrices and sums, for this library's kernels and for scikit-learn's."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels

from slicewise._backends.cpu.pairs import pair_matrix
from slicewise._core.errors import InputError, check_choice, check_number
from slicewise._core.inputs import FLOAT32_RANGE
from slicewise._core.threads import blocks, map_jobs
from slicewise._core.types import Floats
from slicewise.estimators.inputs import as_input_errors
from slicewise.kernels import KERNELS, Gaussian, Kernel, NonRadialKernel, as_kernel
from slicewise.kernels.formula import Shape
from slicewise.sums.entry import fixed_kernel
from slicewise.sums.exact import ExactSums
from slicewise.sums.nonradial import OwnSums
from slicewise.sums.problem import Problem

# The entries of a block of a matrix that NumPy forms.
BLOCK_ROWS, BLOCK_COLUMNS = 512, 2048
# Float32 is tried while nearly all points are within this many kernel lengths of the centre.
SINGLE_REACH = 1e3
# Fewer targets do not pay for a float32 copy of the sources.
FEWEST_IN_SINGLE = 128
SINGLE_ROUNDING = float(np.finfo(np.float32).eps)
# From this dimension on, an entry costs several times as much to make as to read from memory.
COSTLY_DIMENSION = 64


def _single_offsets(points: Floats, origin: Floats) -> Floats | None:
    """Return the offsets in float32, if their squares are within its range."""
    offsets = np.empty(points.shape, np.float32)
    with np.errstate(over="ignore", under="ignore"):
        np.subtract(points, origin, out=offsets)
    return offsets if max(offsets.max(), -offsets.min()) < FLOAT32_RANGE else None


def both_in_single(x: Floats, y: Floats, origin: Floats) -> tuple[Floats, Floats] | None:
    """Return float32 offsets of sources that suit it and of new targets, if they do and it pays."""
    if len(y) < FEWEST_IN_SINGLE or (targets := _single_offsets(y, origin)) is None:
        return None
    return (x - origin).astype(np.float32), targets


class Gram(ABC):
    """A symmetric kernel k(x, y) on checked points of one float type."""

    @abstractmethod
    def matrix(self, x: Floats, y: Floats) -> Floats:
        """Return the (len(y), len(x)) matrix."""

    @abstractmethod
    def sums(self, x: Floats, y: Floats, weights: Floats) -> Floats:
        """Return that matrix times (len(x), C) weights, in float64, without forming it."""

    def in_single(self, x: Floats) -> tuple[Floats, Floats] | None:
        """Return float32 offsets that have about the same matrix and their origin, if any do."""
        return None

    def is_costly(self, dim: int) -> bool:
        """Whether entries that are needed again should be kept."""
        return False


@dataclass(frozen=True)
class RadialGram(Gram):
    kernel: Kernel

    def matrix(self, x: Floats, y: Floats) -> Floats:
        return pair_matrix(self.kernel.formula(), x, y)

    def sums(self, x: Floats, y: Floats, weights: Floats) -> Floats:
        return ExactSums(Problem(x, y, self.kernel, 0.0))(weights)

    def in_single(self, x: Floats) -> tuple[Floats, Floats] | None:
        problem = Problem(x, x, self.kernel, 0.0)
        suits = (
            self.kernel.decays
            and self.kernel.formula().shape != Shape.CALLBACK
            and problem.detail > 1 / FLOAT32_RANGE
            and self.kernel.length < FLOAT32_RANGE
            and np.abs(problem.pooled_sample - problem.centre).max() < SINGLE_REACH * problem.detail
        )
        offsets = _single_offsets(x, problem.centre) if suits else None
        return None if offsets is None else (offsets, problem.centre)

    def single_errors(self, offsets: Floats) -> Floats:
        """Bound what float32 does to a sum at each of these targets, for Σ|weights| = 1.

        That is the rounding of the terms, and their slope times that of the coordinates.
        """
        radii = np.sqrt(np.vecdot(offsets, offsets), dtype=np.float64) / self.kernel.length
        errors: Floats = SINGLE_ROUNDING * abs(self.kernel.radial(0.0)) * (64 + 4 * radii)
        return errors

    def is_costly(self, dim: int) -> bool:
        return dim >= COSTLY_DIMENSION


@dataclass(frozen=True, eq=False)
class LinearGram(Gram):
    """The inner product of the offsets from `origin`."""

    origin: Floats | float = 0.0

    @classmethod
    def centred(cls, x: Floats) -> "LinearGram":
        """For models that a shift leaves alone: far from the origin, plain products cancel."""
        return cls(x[0] + (x - x[0]).mean(axis=0))

    def matrix(self, x: Floats, y: Floats) -> Floats:
        return (y - self.origin) @ (x - self.origin).T

    def sums(self, x: Floats, y: Floats, weights: Floats) -> Floats:
        return np.asarray((y - self.origin) @ ((x - self.origin).T @ weights))


@dataclass(frozen=True, eq=False)
class FunctionGram(Gram):
    """A function from two sets of rows to their matrix."""

    function: Callable[[Floats, Floats], Any]
    name: str = "function"

    def is_costly(self, dim: int) -> bool:
        return True

    def matrix(self, x: Floats, y: Floats) -> Floats:
        with as_input_errors(f"kernel {self.name} refuses X: "):
            values = np.array(self.function(y, x), np.float64)
        if values.shape != (len(y), len(x)):
            raise InputError(f"kernel gave the shape {values.shape}, not {(len(y), len(x))}")
        if not np.isfinite(values).all():
            raise InputError("kernel gave a value that is not finite: rescale X")
        return values

    def sums(self, x: Floats, y: Floats, weights: Floats) -> Floats:
        parts = blocks(len(x), BLOCK_COLUMNS)

        def work(rows: slice) -> Any:
            return sum(self.matrix(x[part], y[rows]) @ weights[part] for part in parts)

        return np.concatenate(map_jobs(work, blocks(len(y), BLOCK_ROWS)))


@dataclass(frozen=True, eq=False)
class OwnGram(Gram):
    """A kernel that does its own sums."""

    kernel: NonRadialKernel

    def matrix(self, x: Floats, y: Floats) -> Floats:
        parts = [x[part] for part in blocks(len(x), 128)]
        return np.hstack([self.sums(part, y, np.eye(len(part))) for part in parts])

    def sums(self, x: Floats, y: Floats, weights: Floats) -> Floats:
        return OwnSums(self.kernel, x, y).apply(weights)


def uses_gamma(kernel: Any) -> bool:
    """Whether `kernel` is one of scikit-learn's names."""
    return isinstance(kernel, str) and kernel.lower() in kernel_metrics()


def _library_gram(kernel: Any, x: Floats, gamma: float | None, rng: np.random.Generator) -> Gram:
    kernel = as_kernel(kernel)
    if gamma is not None:
        raise InputError(
            f"gamma is {gamma!r}, but kernel {kernel} has no gamma: give the kernel a scale, or "
            "take kernel='rbf'"
        )
    if isinstance(kernel, Kernel) and kernel.singular:
        raise InputError(f"kernel {kernel} is infinite at distance 0: take one that is finite")
    fixed = fixed_kernel(kernel, x, x, None, rng)
    return OwnGram(fixed) if isinstance(fixed, NonRadialKernel) else RadialGram(fixed)


def make_gram(
    estimator: Any, x: Floats, gamma: float | None, default_gamma: float, rng: np.random.Generator
) -> Gram:
    """Return the kernel that an estimator's `kernel`, `degree` and `coef0` name.

    A function is one of two single rows, and takes the estimator's `kernel_params`.
    """
    kernel = estimator.kernel
    if isinstance(kernel, Kernel | NonRadialKernel | type):
        return _library_gram(kernel, x, gamma, rng)
    if callable(kernel):
        options = estimator.kernel_params or {}
        return FunctionGram(partial(pairwise_kernels, metric=kernel, **options))
    name = check_choice("kernel", kernel, [*kernel_metrics(), *KERNELS])
    if not uses_gamma(name):
        return _library_gram(name, x, gamma, rng)
    if name == "linear":
        return LinearGram()
    gamma = check_number("gamma", default_gamma if gamma is None else gamma, above=0)
    if name == "rbf":
        return RadialGram(Gaussian(math.sqrt(0.5 / gamma)))
    options = {
        "gamma": gamma,
        "degree": check_number("degree", estimator.degree, above=0, inclusive=True),
        "coef0": check_number("coef0", estimator.coef0, above=-math.inf),
    }
    return FunctionGram(
        partial(pairwise_kernels, metric=name, filter_params=True, **options), repr(name)
    )
