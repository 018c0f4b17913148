"""Weighted p-norms along the last axis, that neither overflow nor underflow at large p."""

import numpy as np

from slicewise._core.types import Floats


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Divide each row by one number, and give 0 where that is 0."""
    return top / np.where(bottom > 0, bottom, np.inf)[..., None]


def _sizes(gaps: Floats, lengths: Floats | float) -> Floats:
    return np.abs(gaps) if isinstance(lengths, float) else np.abs(gaps) * (lengths > 0)


def _power(sizes: Floats, p: float) -> Floats:
    """Raise in place. Multiplying is many times faster than NumPy's general power."""
    if p in (3, 4):
        sizes *= sizes * sizes if p == 3 else np.multiply(sizes, sizes, out=sizes)
    else:
        with np.errstate(under="ignore"):
            sizes **= p
    return sizes


def _total(terms: Floats, lengths: Floats | float) -> Floats:
    totals: Floats = (
        lengths * terms.sum(axis=-1) if isinstance(lengths, float) else np.vecdot(terms, lengths)
    )
    return totals


def norms(gaps: Floats, lengths: Floats | float, p: float) -> Floats:
    """Return (Σ lengths · |gaps|^p)^(1/p)."""
    if p == 1:
        return _total(np.abs(gaps), lengths)
    if p == 2:
        even = isinstance(lengths, float)
        roots: Floats = np.sqrt(
            lengths * np.vecdot(gaps, gaps) if even else np.vecdot(gaps * lengths, gaps)
        )
        return roots
    sizes = _sizes(gaps, lengths)
    largest: Floats = sizes.max(axis=-1)
    return largest * _total(_power(ratio(sizes, largest), p), lengths) ** (1 / p)


def gap_slopes(gaps: Floats, lengths: Floats | float, p: float, totals: Floats) -> Floats:
    """Return the derivatives in the gaps of norms that came to `totals`."""
    if p == 2:
        slopes = ratio(gaps, totals)
    elif p == 1:
        slopes = np.sign(gaps) * (totals > 0)[..., None]
    else:
        slopes = np.copysign(_power(ratio(_sizes(gaps, lengths), totals), p - 1), gaps)
    slopes *= lengths
    return slopes


def length_slopes(gaps: Floats, p: float, totals: Floats) -> Floats:
    """Return the derivatives in the lengths of norms that came to `totals`."""
    return _power(ratio(np.abs(gaps), totals), p) * (totals[..., None] / p)
