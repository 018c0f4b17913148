"""The backward pass of a kernel sum, which is more kernel sums.

For s[m, c] = Σ w[n, c] K(x[n], y[m]) and a cotangent g[m, c], the gradient in w is the sum from
the targets back to the sources with weights g. That in y[m] is Σ g[m, c] ∇s[m, c], and that in x
is the same with the two sides exchanged.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from slicewise._backends.autodiff.rules import Arrays, Names
from slicewise._core.threads import blocks
from slicewise._core.types import Floats
from slicewise.kernels import Kernel, NonRadialKernel
from slicewise.kernels.base import ScaledKernel
from slicewise.sums.scale_gradient import scale_gradient, scale_power

# The most entries of an (M, C, d) array of gradients, unless one column has more.
SLOPE_VALUES = 2**23

# From (N, C) weights to the (M, C, d) gradients of their sums in the targets.
Slopes = Callable[[Floats], Floats]


def _pulls(slopes: Slopes, weights: Floats, factors: Floats, dim: int) -> Floats:
    """Return Σ_c factors[m, c] ∇s[m, c], a few columns at a time."""
    parts = blocks(weights.shape[1], max(1, SLOPE_VALUES // (len(factors) * dim)))
    terms = (np.einsum("mcd,mc->md", slopes(weights[:, part]), factors[:, part]) for part in parts)
    total: Floats = next(terms)
    for term in terms:
        total += term
    return total


@dataclass(frozen=True, eq=False)
class Backward:
    """The sums that a backward pass is made of. `y` is `x` if they are one argument."""

    x: Floats
    y: Floats
    kernel: Kernel | NonRadialKernel
    sums_at_sources: Callable[[Floats], Floats]
    slopes_at_sources: Slopes
    slopes_at_targets: Slopes

    def gradients(
        self, arrays: Arrays, weights: Floats, cotangent: Floats, wanted: Names
    ) -> list[Floats]:
        """Return the wanted gradients, each in the shape of its argument in `arrays`."""
        weights, cotangent = weights.reshape(len(self.x), -1), cotangent.reshape(len(self.y), -1)
        kernel, dim, scaled = self.kernel, self.x.shape[1], "scale" in wanted
        found: dict[str, Floats] = {}
        if self.y is self.x and (scaled or "x" in wanted):
            both = np.hstack([cotangent, weights]), np.hstack([weights, cotangent])
            found["x"] = _pulls(self.slopes_at_sources, *both, dim)
        elif self.y is not self.x:
            if scaled or "x" in wanted:
                found["x"] = _pulls(self.slopes_at_sources, cotangent, weights, dim)
            if scaled or "y" in wanted:
                found["y"] = _pulls(self.slopes_at_targets, weights, cotangent, dim)
        in_points = list(found.values())
        scaled_kernel = kernel if scaled and isinstance(kernel, ScaledKernel) else None
        if "weights" in wanted or (scaled_kernel and scale_power(scaled_kernel, dim)):
            found["weights"] = self.sums_at_sources(cotangent)
        if scaled_kernel:
            value = float((weights * found.get("weights", 0.0)).sum())
            samples = [self.x, self.y][: len(in_points)]
            found["scale"] = np.array(scale_gradient(scaled_kernel, value, samples, in_points))
        return [found[name].reshape(np.shape(arrays[name])) for name in wanted]
