"""What a score tells about its density's place and width, before the first step of SVGD."""

from collections.abc import Callable

import numpy as np

from slicewise._core.threads import serial_blas
from slicewise._core.types import Floats
from slicewise.flows.scales import some_rows

# The search for a density's width makes this many tries, each changing it by at most this factor.
WIDTH_TRIES, WIDTH_FACTOR = 16, 30.0
# A score is linear if a fit leaves less than this share of its deviation in every column.
LINEAR = 0.1
# Particles are far off once they are this many deviations from the fitted normal law, or it is
# so many times wider than they are.
FAR = 10.0


def local_widths(score: Callable[[Floats], Floats], x: Floats, scores: Floats) -> Floats:
    """Return for each column the δ at which δ · |score(x + δ) − score(x)| is about 1."""
    widths = np.where(x[0] == 0, 1.0, np.abs(x[0]))
    # Unequal shares keep the columns' effects from cancelling.
    shares = np.where(scores[0] < 0, -1, 1) * np.linspace(1, 0.5, x.shape[1])
    for _ in range(WIDTH_TRIES):
        changes = np.abs(score(x + widths * shares)[0] - scores[0])
        ratios = np.sqrt(np.where(np.isfinite(changes), widths * changes, np.inf))
        if ((ratios > 0.5) & (ratios < 2)).all():
            break
        widths = widths / ratios.clip(1 / WIDTH_FACTOR, WIDTH_FACTOR)
    return widths


@serial_blas()
def jump_to_fit(x: Floats, scores: Floats) -> Floats | None:
    """Return moves onto the normal law whose score this is, if it is one and they are long."""
    rows, slopes = some_rows(x), some_rows(scores)
    middle, units = rows.mean(axis=0), rows.std(axis=0)
    if len(rows) < 2 * x.shape[1] + 8 or not (units.all() and np.ptp(slopes, axis=0).all()):
        return None
    rows, slopes = (rows - middle) / units, slopes * units
    mean_slope = slopes.mean(axis=0)
    fit = np.linalg.lstsq(rows, mean_slope - slopes)[0]
    misfit = slopes - mean_slope + rows @ fit
    if not (misfit.std(axis=0) < LINEAR * slopes.std(axis=0)).all() or fit.diagonal().min() <= 0:
        return None
    # With a unit diagonal, columns in any units lose no digits.
    roots = np.sqrt(np.outer(fit.diagonal(), fit.diagonal()))
    precision = (fit + fit.T) / (2 * roots)
    if np.linalg.eigvalsh(precision)[0] < 1e-10:
        return None
    covariance = np.linalg.inv(precision) / roots
    if max(np.mean((slopes @ covariance) * slopes), covariance.diagonal().max()) < FAR**2:
        return None
    # What the fit misses may be other modes, which the particles must still cover.
    spreads = np.sqrt(covariance.diagonal() + 4 * (misfit @ covariance).var(axis=0))
    jump: Floats = units * (mean_slope @ covariance) + (x - middle) * (spreads - 1)
    return jump
