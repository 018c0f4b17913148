"""The gradient in a kernel's scale ℓ, from those in the points.

Stretching the points and ℓ together only multiplies the kernel by a power k of the factor, so
ℓ ∂ℓ = k · value − Σ x · ∂x over all points (Euler's identity).
"""

import math
from collections.abc import Sequence

import numpy as np

from slicewise._core.devices import to_host, widened
from slicewise._core.inputs import as_number, framework_name, on_both
from slicewise._core.threads import blocks
from slicewise._core.types import Floats, UserArray
from slicewise.kernels import Kernel
from slicewise.kernels.base import ScaledKernel
from slicewise.sums.geometry import distances_from, spread_rows

SAMPLE_ROWS = 256
BLOCK_VALUES = 2**16
# Points this many lengths from their centre leave too few digits of float32 gradients.
FLOAT32_LEVER = 100.0


def scale_array(kernel: object) -> UserArray:
    """Return a kernel's scale if it is a tensor or a JAX array, or else None."""
    scale = kernel.scale if isinstance(kernel, ScaledKernel) else None
    return scale if framework_name(scale) else None


def at_scale(kernel: object, scale: UserArray) -> ScaledKernel:
    assert isinstance(kernel, ScaledKernel)
    return kernel.with_scale(as_number("scale", scale))


def _some_rows(*samples: Floats) -> Floats:
    rows = [to_host(x[spread_rows(len(x), SAMPLE_ROWS)]) for x in samples]
    return np.vstack(rows, dtype=np.float64)


def middle(*samples: Floats) -> Floats:
    """Return a float64 centre of the points, which no outlier moves."""
    rows = _some_rows(*samples)
    centre: Floats = np.sort(rows, axis=0)[len(rows) // 2]
    return centre


def tightened(kernel: Kernel, x: Floats, y: Floats, tol: float) -> tuple[Floats, Floats, float]:
    """Return the points and tolerance for gradients that the scale's is to come from.

    The identity multiplies their errors by the points' distance from the centre, in lengths.
    """
    lever = (
        distances_from(middle(x, y), _some_rows(x, y)).mean()
        / kernel.in_dimension(x.shape[1]).length
    )
    if lever > FLOAT32_LEVER:
        x, y = on_both(lambda points: points.astype(np.float64, copy=False), x, y)
    return x, y, tol / max(float(lever), 1.0)


def scale_power(kernel: ScaledKernel, dim: int) -> int:
    """Return k. It is 0 for a function of r/ℓ alone."""
    unit, doubled = (kernel.with_scale(scale).in_dimension(dim) for scale in (1.0, 2.0))
    return round(math.log2(doubled.radial(1.0) / unit.radial(0.5)))


def scale_gradient(
    kernel: ScaledKernel, value: float, samples: Sequence[Floats], gradients: Sequence[Floats]
) -> float:
    """Return ∂ℓ of a value that is linear in the kernel, from its gradients in all its points."""
    assert kernel.scale is not None
    centre = middle(*samples)
    moment = sum(
        float(np.einsum("nd,nd->", points[rows] - centre, gradient[rows]))
        for points, gradient in zip(samples, gradients, strict=True)
        for rows in blocks(len(points), max(1, widened(BLOCK_VALUES, points) // len(centre)))
    )
    power = scale_power(kernel, len(centre))
    return ((power * value if power else 0.0) - moment) / kernel.scale
