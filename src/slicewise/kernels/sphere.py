"""The law of u, one coordinate of a uniform unit vector in R^dim."""

import math

import numpy as np

from slicewise._core.types import Floats


def moment_factor(dim: int, power: float) -> float:
    """Return 1 / E|u|^power, so that r^power is sliced as this times |t|^power."""
    return math.exp(_log_gamma_ratio(dim / 2, power / 2) - _log_gamma_ratio(0.5, power / 2))


def log_shift(dim: int, power: float) -> float:
    """Return the derivative in `power` of the log of `moment_factor`."""
    from scipy.special import digamma

    return float(digamma((dim + power) / 2) - digamma((1 + power) / 2)) / 2


def coordinate_rule(dim: int) -> tuple[Floats, Floats]:
    """Return nodes and weights for the mean of a function of |u| with up to 70 waves; dim ≥ 2."""
    panels = 24
    nodes, weights = np.polynomial.legendre.leggauss(16)
    # The density of the angle arcsin u has no pole, and no mass past nine deviations.
    width = min(math.pi / 2, 9 / math.sqrt(dim)) / panels
    u = np.sin(width * (np.arange(panels)[:, None] + (nodes + 1) / 2))
    masses = weights * np.exp((dim / 2 - 1) * np.log1p(-u * u))
    return u.ravel(), masses.ravel() / masses.sum()


def _log_gamma_ratio(base: float, shift: float) -> float:
    """Return log Γ(base + shift) − log Γ(base), without the cancellation at a large base."""
    top = base + shift
    if base < 50:
        return math.lgamma(top) - math.lgamma(base)
    leading = (base - 0.5) * math.log1p(shift / base) + shift * (math.log(top) - 1)
    return leading + _stirling_remainder(top) - _stirling_remainder(base)


def _stirling_remainder(x: float) -> float:
    return 1 / (12 * x) - 1 / (360 * x**3) + 1 / (1260 * x**5)
