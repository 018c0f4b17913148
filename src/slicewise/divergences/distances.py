"""Flows and tests need a divergence that is least for equal samples."""

from slicewise._core.errors import InputError
from slicewise.divergences.base import Divergence
from slicewise.divergences.mmd import SquaredMMD
from slicewise.kernels import Kernel, Logarithmic, Multiquadric, NonRadialKernel, Riesz, ThinPlate


def as_divergence(value: Divergence | Kernel | NonRadialKernel | str) -> Divergence:
    """Return a divergence as it is, or the squared MMD of a kernel.

    Kernels are refused if a flow would flee its target with them, and a test miss any change.
    """
    divergence = SquaredMMD(value) if isinstance(value, Kernel | NonRadialKernel | str) else value
    if not isinstance(divergence, Divergence):
        raise InputError(
            "divergence must be a divergence such as SquaredMMD() or Sliced(), or a kernel, "
            f"not {value!r}"
        )
    kernel = divergence.kernel if isinstance(divergence, SquaredMMD) else None
    if isinstance(kernel, Multiquadric | ThinPlate | Logarithmic) or (
        isinstance(kernel, Riesz) and not 0 < kernel.power <= 2
    ):
        raise InputError(
            f"divergence has the kernel {kernel}, whose squared MMD is no distance: it can fall as "
            "the samples move apart; take 'energy' or a positive definite kernel"
        )
    return divergence
