"""The smoothed L2 metrics ‖A(φ∗p) − A(φ∗q)‖."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slicewise._backends.cpu.windows import window_sums
from slicewise._core.errors import InputError, check_choice
from slicewise._core.inputs import as_weights
from slicewise._core.threads import blocks, map_jobs
from slicewise._core.types import Floats, UserArray
from slicewise.divergences.lattice import LATTICE_PRECISION, transform_norms, transform_sums
from slicewise.divergences.line_metric import ROUNDING, LineGradients, LineMetric, Lines
from slicewise.divergences.norms import ratio
from slicewise.divergences.signed import SignedLines
from slicewise.kernels.smoothers import Smoother, SmootherLike, as_smoother

OPERATORS = ("identity", "cumulative", "fourier")


@dataclass(frozen=True, eq=False)
class IntegralTransform:
    """(A g)(z) = ∫ kernel(z, t) g(t) dt, with the norm ‖A g‖² = Σ weights · |(A g)(nodes)|².

    `kernel` gets arrays that broadcast, and may be complex. It must vary little over a sixteenth
    of the smoother's deviation. The weights default to the trapezoid rule on the nodes.

    Example:
        >>> waves = IntegralTransform(lambda z, t: np.exp(1j * z * t), [-1.0, 0.0, 1.0])
        >>> waves.weights
        array([0.5, 1. , 0.5])
    """

    kernel: Callable[[Floats, Floats], Any]
    nodes: UserArray
    weights: UserArray = None

    def __post_init__(self) -> None:
        if not callable(self.kernel):
            raise InputError(f"kernel must be callable, not {self.kernel!r}")
        if np.ndim(self.nodes) != 1:
            raise InputError(f"nodes must be a 1-D array, not of shape {np.shape(self.nodes)}")
        nodes = as_weights("nodes", self.nodes, len(self.nodes)).copy()
        if self.weights is not None:
            weights = as_weights("weights", self.weights, len(nodes)).copy()
        elif len(nodes) > 1 and (np.diff(nodes) > 0).all():
            weights = np.convolve(np.diff(nodes), [0.5, 0.5])
        else:
            raise InputError("nodes must be at least two and increase, unless weights are given")
        if weights.ndim != 1 or weights.min() < 0:
            raise InputError("weights must be one number of at least 0 for each node")
        object.__setattr__(self, "nodes", nodes)
        object.__setattr__(self, "weights", weights)

    def features(self, t: Floats) -> NDArray[Any]:
        """Return √weights · kernel(nodes, t), a row for each t."""
        values = np.asarray(self.kernel(self.nodes[None], t[:, None]))
        if values.shape != (len(t), len(self.nodes)) or not np.isfinite(values).all():
            raise InputError("the transform's kernel must give a finite number for each z and t")
        rows: NDArray[Any] = values * np.sqrt(self.weights)
        return rows

    def squared_norms(self, smoother: Smoother, places: Floats) -> Floats:
        """Return ‖A g‖², where g is the smoother about each of these places."""
        (offsets, masses), flat = smoother.quadrature(), places.ravel()

        def work(part: slice) -> Floats:
            rows = self.features((offsets[:, None] + flat[part]).ravel())
            images = (masses @ rows.reshape(len(offsets), -1)).reshape(-1, len(self.nodes))
            squares: Floats = np.vecdot(images, images).real
            return squares

        jobs = blocks(len(flat), 1 + 4096 // len(self.nodes))
        return np.concatenate(map_jobs(work, jobs)).reshape(places.shape)


@dataclass(frozen=True)
class L2(LineMetric):
    """‖A(φ∗p) − A(φ∗q)‖₂: smooth both samples with φ, apply the operator A, and compare.

    Args:
        smoother: `Gaussian(scale)` or just its deviation, or `Smoothstep(scale, order)`.
        operator: "identity", "cumulative", "fourier" (unitary, so by Plancherel's theorem the
            same as the identity), or an `IntegralTransform`.

    Example:
        >>> from slicewise import Sliced, Smoothstep
        >>> float(Sliced(L2(Smoothstep(1.0, order=0)))([0], [5]).round(12))
        1.0
    """

    smoother: SmootherLike
    operator: str | IntegralTransform = "identity"

    natural_order = 2.0

    def __post_init__(self) -> None:
        as_smoother(self.smoother)
        if not isinstance(self.operator, IntegralTransform):
            object.__setattr__(self, "operator", check_choice("operator", self.operator, OPERATORS))

    @property
    def invariant(self) -> bool:
        return not isinstance(self.operator, IntegralTransform)

    @property
    def precision(self) -> float:
        return LATTICE_PRECISION if isinstance(self.operator, IntegralTransform) else ROUNDING

    @property
    def nonnegative_kernel(self) -> bool:
        """Whether κ is a density."""
        return self.operator in ("identity", "fourier")

    def kernel_sums(
        self, sources: Floats, weights: Floats, targets: Floats, *, slopes: bool
    ) -> Floats:
        """Return Σ weights · κ(source, target), for the κ whose squared MMD is this one's square.

        The arrays have one sorted row a line. With `slopes`, the derivatives in the targets
        follow the sums on the result's first axis.
        """
        smoother = as_smoother(self.smoother)
        if isinstance(self.operator, IntegralTransform):
            sums = transform_sums(sources, weights, targets, smoother, self.operator.features)
            return sums[: 1 + slopes]
        curve = smoother.curve("identity" if self.nonnegative_kernel else "cumulative")
        return window_sums(curve, sources, weights, targets, slopes=slopes)

    def distances(self, first: Lines, second: Lines) -> Floats:
        if isinstance(self.operator, IntegralTransform):
            return self._transformed(self.operator, first, second, slopes=False).distances
        return self._quadratic_form(SignedLines(first, second), slopes=False)[0]

    def gradients(self, first: Lines, second: Lines, weights: bool) -> LineGradients:
        if isinstance(self.operator, IntegralTransform):
            return self._transformed(self.operator, first, second, slopes=True)
        signed = SignedLines(first, second)
        distances, sums = self._quadratic_form(signed, slopes=True)
        return signed.gradients(distances, *ratio(sums, distances))

    def _transformed(
        self, transform: IntegralTransform, first: Lines, second: Lines, *, slopes: bool
    ) -> LineGradients:
        smoother = as_smoother(self.smoother)
        return transform_norms(first, second, smoother, transform.features, slopes=slopes)

    def _quadratic_form(self, signed: SignedLines, *, slopes: bool) -> tuple[Floats, Floats]:
        values, weights = signed.values, signed.weights
        sums = self.kernel_sums(values, weights, values, slopes=slopes)
        return np.sqrt(np.maximum(np.vecdot(sums[0], weights), 0)), sums
