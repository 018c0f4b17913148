"""Losses and sums as PyTorch modules, which keep their plans from one step to the next."""

import math
from typing import TYPE_CHECKING

from slicewise._backends.autodiff.frameworks import framework_of, given
from slicewise._backends.autodiff.rules import Arrays
from slicewise._core.errors import InputError, check_choice, check_number
from slicewise._core.extras import require
from slicewise._core.inputs import as_number
from slicewise._core.types import Seed, UserArray
from slicewise.divergences.base import Divergence
from slicewise.divergences.divergence_rule import record
from slicewise.divergences.max_sliced import MaxSliced
from slicewise.divergences.mmd import SquaredMMD
from slicewise.divergences.sliced import Sliced
from slicewise.divergences.wasserstein import Wasserstein
from slicewise.kernels import as_kernel
from slicewise.kernels.base import ScaledKernel
from slicewise.slices.families import DEFAULT_COUNT, SlicesLike
from slicewise.sums.entry import KernelLike, check_tolerance
from slicewise.sums.methods import Method, as_method
from slicewise.sums.scale_gradient import scale_array
from slicewise.sums.sum_rule import SumRule

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

from slicewise._backends.autodiff import torch_wrapper

__all__ = [
    "DivergenceLoss",
    "EnergyLoss",
    "KernelSum",
    "MMDLoss",
    "MaxSlicedWassersteinLoss",
    "SlicedWassersteinLoss",
]

REDUCTIONS = ("mean", "sum", "none")


class _Trainable(torch.nn.Module):
    """Makes a kernel's scale and a network of slices the module's own."""

    log_scale: torch.nn.Parameter | None
    given_scale: torch.Tensor | None

    def __init__(self, owner: object, learn_scale: bool) -> None:
        super().__init__()
        function = getattr(getattr(owner, "slices", None), "function", None)
        self.network = function if isinstance(function, torch.nn.Module) else None
        self.register_parameter("log_scale", _logarithm(owner) if learn_scale else None)
        scale = None if learn_scale else scale_array(owner)
        if isinstance(scale, torch.nn.Parameter):
            self.register_parameter("given_scale", scale)
        else:
            self.register_buffer("given_scale", scale)

    @property
    def scale(self) -> torch.Tensor | None:
        """The kernel's scale if it is learnt or was given as a tensor, or else None."""
        return self.given_scale if self.log_scale is None else self.log_scale.exp()

    def _arrays(self, required: Arrays, **optional: UserArray) -> Arrays:
        arrays = given(required, **optional, scale=self.scale)
        tensors = all(isinstance(array, torch.Tensor) for array in arrays.values())
        if not tensors and framework_of(arrays) is not torch_wrapper:
            raise InputError(f"x must be a torch tensor, not {type(arrays['x']).__name__}")
        return arrays


def _logarithm(kernel: object) -> torch.nn.Parameter:
    if not isinstance(kernel, ScaledKernel) or kernel.scale is None:
        raise InputError(
            f"learn_scale needs a kernel with a scale to start from, such as Gaussian(1.0), "
            f"not {kernel}"
        )
    start = as_number("scale", torch_wrapper.detached(kernel.scale))
    return torch.nn.Parameter(torch.tensor(math.log(check_number("scale", start, above=0))))


class DivergenceLoss(_Trainable):
    """Any divergence as a loss. Unless a call gives `rng`, each step draws fresh slices.

    Args:
        divergence: Such as `SquaredMMD(...)` or `Sliced(...)`. A slice function that is a module,
            and a kernel's scale that is a parameter, become part of this module.
        reduction: "mean", "sum" or "none", over the batch axes of (..., N, d) samples.
        learn_scale: Whether the kernel's scale is only the start of a parameter, `log_scale`.

    Example:
        >>> x = torch.tensor([[0.0, 0.0]], requires_grad=True)
        >>> DivergenceLoss(SquaredMMD("energy"))(x, torch.tensor([[3.0, 4.0]])).backward()
        >>> x.grad
        tensor([[-1.2000, -1.6000]])
    """

    def __init__(
        self, divergence: Divergence, *, reduction: str = "mean", learn_scale: bool = False
    ) -> None:
        if not isinstance(divergence, Divergence):
            raise InputError(
                f"divergence must be one such as SquaredMMD() or Sliced(), not {divergence!r}"
            )
        super().__init__(getattr(divergence, "kernel", divergence), learn_scale)
        self.divergence = divergence.for_loop()
        self.reduction = check_choice("reduction", reduction, REDUCTIONS)

    def forward(
        self,
        x: UserArray,
        y: UserArray,
        *,
        x_weights: UserArray = None,
        y_weights: UserArray = None,
        rng: Seed = None,
    ) -> torch.Tensor:
        arrays = self._arrays({"x": x, "y": y}, x_weights=x_weights, y_weights=y_weights)
        values: torch.Tensor = record(self.divergence, torch_wrapper, arrays, rng)
        if self.reduction == "none" or not values.ndim:
            return values
        return values.mean() if self.reduction == "mean" else values.sum()

    def extra_repr(self) -> str:
        return f"{self.divergence}, reduction={self.reduction!r}"


class MMDLoss(DivergenceLoss):
    """`SquaredMMD` as a `DivergenceLoss`, with the options of both."""

    def __init__(
        self,
        kernel: KernelLike = "gaussian",
        *,
        unbiased: bool = False,
        tol: float = 1e-2,
        method: Method | str = "auto",
        reduction: str = "mean",
        learn_scale: bool = False,
    ) -> None:
        divergence = SquaredMMD(kernel, unbiased=unbiased, tol=tol, method=method)
        super().__init__(divergence, reduction=reduction, learn_scale=learn_scale)


class EnergyLoss(DivergenceLoss):
    """`energy_distance` as a `DivergenceLoss`, with the options of both."""

    def __init__(
        self,
        *,
        unbiased: bool = False,
        tol: float = 1e-2,
        method: Method | str = "auto",
        reduction: str = "mean",
    ) -> None:
        divergence = SquaredMMD("energy", unbiased=unbiased, tol=tol, method=method)
        super().__init__(divergence, reduction=reduction)


class SlicedWassersteinLoss(DivergenceLoss):
    """`sliced_wasserstein` as a `DivergenceLoss`, with the options of both."""

    def __init__(
        self, *, p: float = 2, slices: SlicesLike = DEFAULT_COUNT, reduction: str = "mean"
    ) -> None:
        super().__init__(Sliced(Wasserstein(p), slices), reduction=reduction)


class MaxSlicedWassersteinLoss(DivergenceLoss):
    """`max_sliced_wasserstein` as a `DivergenceLoss`, with the options of both."""

    def __init__(
        self, *, p: float = 2, slices: SlicesLike = DEFAULT_COUNT, reduction: str = "mean"
    ) -> None:
        super().__init__(MaxSliced(Wasserstein(p), slices), reduction=reduction)


class KernelSum(_Trainable):
    """`kernel_sum` as a layer, with its options. `learn_scale` is that of `DivergenceLoss`.

    Example:
        >>> KernelSum("energy")(torch.tensor([[0.0, 0.0], [3.0, 4.0]]))
        tensor([-5., -5.])
    """

    def __init__(
        self,
        kernel: KernelLike = "gaussian",
        *,
        tol: float = 1e-3,
        method: Method | str = "auto",
        learn_scale: bool = False,
    ) -> None:
        rule = SumRule(as_kernel(kernel), check_tolerance(tol), as_method(method).for_loop())
        super().__init__(rule.kernel, learn_scale)
        self._rule = rule

    def forward(
        self, x: UserArray, y: UserArray = None, weights: UserArray = None, *, rng: Seed = None
    ) -> torch.Tensor:
        arrays = self._arrays({"x": x}, y=None if y is x else y, weights=weights)
        sums: torch.Tensor = self._rule.record(torch_wrapper, arrays, rng)
        return sums

    def extra_repr(self) -> str:
        return f"{self._rule.kernel}, tol={self._rule.tol}, method={self._rule.method}"
