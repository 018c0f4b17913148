"""Evaluates a kernel's formula on a tensor of squared distances."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from slicewise._backends.cpu.formulas import PIECES_PER_OCTAVE, TABLE_OCTAVES, call_back, encode
from slicewise._core.device_arrays import as_tensor, fetch
from slicewise.kernels.formula import Formula, Shape

CONTINUOUS_AT_ZERO = (Shape.EXPONENTIAL, Shape.DAMPED, Shape.ROOT)


def _polynomial(coefficients: Sequence[float], u: Tensor) -> Tensor:
    *lower, highest = np.trim_zeros(coefficients, "b") or (0.0,)
    values = torch.full_like(u, highest)
    for coefficient in reversed(lower):
        values.mul_(u).add_(coefficient)
    return values


def _looked_up(formula: Formula, z: Tensor) -> Tensor:
    terms = as_tensor(encode(formula, np.dtype(np.float64))[1].T, z.device)
    places = z.log2_().add_(TABLE_OCTAVES).mul_(PIECES_PER_OCTAVE).clamp_(0, terms.shape[1] - 1)
    pieces = places.long()
    places -= pieces
    values = terms[-1][pieces]
    for power in reversed(range(len(terms) - 1)):
        values.mul_(places).add_(terms[power][pieces])
    return values.exp2_()


def _unsplit(formula: Formula, squares: Tensor) -> Tensor:
    shape, c = formula.shape, (*formula.coefficients, 0.0, 0.0)
    if shape == Shape.EXPONENTIAL:
        values = squares.mul(-formula.rate).exp_()
        return values if c[0] == 1 else values.mul_(c[0])
    z = squares * formula.rate
    if shape == Shape.DAMPED:
        # Past this the exponential is 0, and the polynomial must stay finite.
        u = z.sqrt_().clamp_(max=1000.0)
        return _polynomial(c, u).mul_(u.neg_().exp_())
    if shape == Shape.DAMPED_POLE:
        return z.sqrt_().neg().exp_().div_(z).mul_(c[0])
    if shape == Shape.LOGARITHM:
        return _polynomial(c[:2], z).mul_(z.log_()).add_(c[2])
    if shape == Shape.TABLE:
        return _looked_up(formula, z).mul_(c[0])
    power = {Shape.ROOT: 0.5, Shape.INVERSE_ROOT: -0.5, Shape.POWER: c[2]}[shape]
    return (z.add_(c[1]) if c[1] else z).pow_(power).mul_(c[0])


def evaluate(formula: Formula, squares: Tensor) -> Tensor:
    """Return a formula's values at float64 squares, which are left as they are."""
    if formula.softening:
        squares = squares + formula.softening
    if formula.shape == Shape.CALLBACK:
        return as_tensor(call_back(formula, fetch(squares)), squares.device)
    values = _unsplit(formula, squares)
    if formula.shape not in CONTINUOUS_AT_ZERO:
        values.masked_fill_(squares < torch.finfo(squares.dtype).tiny, formula.at_zero)
    if (split := formula.split) is None:
        return values
    outside, cap = squares >= split.radius**2, _polynomial(split.cap, squares / split.radius**2)
    return values.sub_(cap).masked_fill_(outside, 0.0) if split.near else values.where(outside, cap)
