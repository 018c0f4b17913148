"""Flows and tests need a divergence that is least for equal samples."""

from slicewise._core.errors import InputError
from slicewise.divergences.base import Divergence
from slicewise.divergences.mmd import SquaredMMD
from slicewise.kernels import Logarithmic, Multiquadric, Riesz, ThinPlate


def check_is_distance(divergence: Divergence | None) -> None:
    """Refuse the kernels with which a flow would flee its target, and a test miss any change."""
    kernel = divergence.kernel if isinstance(divergence, SquaredMMD) else None
    if isinstance(kernel, Multiquadric | ThinPlate | Logarithmic) or (
        isinstance(kernel, Riesz) and not 0 < kernel.power <= 2
    ):
        raise InputError(
            f"divergence has the kernel {kernel}, whose squared MMD is no distance: it can fall as "
            "the samples move apart; take 'energy' or a positive definite kernel"
        )
