"""Evaluates a kernel's formula inside a Triton kernel, from the parameters of `encode`."""

import triton
import triton.language as tl

from slicewise._backends.cpu import formulas as host
from slicewise.kernels.formula import Formula, Shape

EXPONENTIAL, DAMPED, DAMPED_POLE, ROOT, INVERSE_ROOT, POWER, LOGARITHM = (
    tl.constexpr(int(shape)) for shape in Shape if shape < Shape.TABLE
)
RATE, AT_ZERO, TINY, SOFTENING, C0, SPLIT_SQUARE, NEAR, CAP, CAP_TERMS = map(
    tl.constexpr,
    (
        *(host.RATE, host.AT_ZERO, host.TINY, host.SOFTENING, host.C0),
        *(host.SPLIT_SQUARE, host.NEAR, host.CAP, host.CAP_TERMS),
    ),
)


def flat_square(formula: Formula) -> float:
    """Return s such that an error e in r² changes the formula by about e / (r² + s) of itself."""
    shape, c = formula.shape, formula.coefficients
    if formula.split is not None:
        return 0.0
    if shape == Shape.EXPONENTIAL or (shape == Shape.DAMPED and c[0] == c[1] != 0):
        return 1 / formula.rate
    if shape in (Shape.ROOT, Shape.INVERSE_ROOT, Shape.POWER):
        steepness = max(1.0, abs(c[2])) if shape == Shape.POWER else 1.0
        return (c[1] / formula.rate + formula.softening) / steepness
    return formula.softening


@triton.jit
def evaluate(
    squares: tl.tensor, parameters: tl.tensor, SHAPE: tl.constexpr, SPLIT: tl.constexpr
) -> tl.tensor:
    c0, c1 = tl.load(parameters + C0), tl.load(parameters + C0 + 1)
    c2, c3 = tl.load(parameters + C0 + 2), tl.load(parameters + C0 + 3)
    squares += tl.load(parameters + SOFTENING)
    z = squares * tl.load(parameters + RATE)
    if SHAPE == EXPONENTIAL:
        values = c0 * tl.exp(-z)
    elif SHAPE == DAMPED:
        # Past this the exponential is 0, and the polynomial must stay finite.
        u = tl.minimum(tl.sqrt(z), 1000.0)
        values = (c0 + u * (c1 + u * (c2 + u * c3))) * tl.exp(-u)
    elif SHAPE == ROOT:
        values = c0 * tl.sqrt(z + c1)
    else:
        if SHAPE == DAMPED_POLE:
            values = c0 / tl.sqrt(z) * tl.exp(-tl.sqrt(z))
        elif SHAPE == INVERSE_ROOT:
            values = c0 * tl.rsqrt(z + c1)
        elif SHAPE == POWER:
            values = c0 * tl.exp2(c2 * tl.log2(z + c1))
        else:
            values = (c0 + c1 * z) * tl.log(z) + c2
        coincident = squares < tl.load(parameters + TINY)
        values = tl.where(coincident, tl.load(parameters + AT_ZERO), values)
    if SPLIT:
        ratios = squares / tl.load(parameters + SPLIT_SQUARE)
        cap = tl.zeros_like(ratios)
        for term in tl.static_range(CAP_TERMS):
            cap = cap * ratios + tl.load(parameters + CAP + CAP_TERMS - 1 - term)
        near = tl.load(parameters + NEAR) != 0
        values = tl.where(
            ratios < 1, tl.where(near, values - cap, cap), tl.where(near, 0.0, values)
        )
    return values
