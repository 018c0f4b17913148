"""Describes how a column is distributed in each table, in words and as shares to plot."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from slicewise._core.types import Floats
from slicewise.comparison.columns import Column
from slicewise.comparison.dates import date_text, time_text
from slicewise.comparison.kinds import as_labels, value_text
from slicewise.tables.cells import Labels, NumberKind, Numbers

MOST_BINS, MOST_BARS = 30, 8
# The plot leaves this share at each end to its outer bins, or one far value would squeeze the rest.
TAIL = 0.005


@dataclass(frozen=True, eq=False)
class Distribution:
    """The share of each table's rows in each bin, as (2, bins), and the share that is missing.

    Ordered bins cut a range, and their labels are their middles; other bins are categories.
    """

    summary: str
    labels: list[str]
    shares: Floats
    missing: tuple[float, float]
    ordered: bool


def describe(column: Column) -> Distribution:
    first, second = (float(part.missing().mean()) for part in column.parts)
    numbers = [part for part in column.parts if isinstance(part, Numbers)]
    if numbers and column.kind != "boolean":
        return _describe_numbers(numbers, (first, second))
    labels = [as_labels(part) if isinstance(part, Numbers) else part for part in column.parts]
    return _describe_labels(labels, (first, second))


def percent(share: float, digits: int = 3) -> str:
    return np.format_float_positional(100 * share, digits, fractional=False, trim="-") + "%"


def _change(pair: Iterable[float], spell: Callable[[float, int], str]) -> str:
    """Return "first → second", with just enough digits to tell them apart."""
    first, second = pair
    digits = next((n for n in range(3, 15) if spell(first, n) != spell(second, n)), 3)
    return f"{spell(first, digits)} → {spell(second, digits)}"


def _number(value: float, digits: int) -> str:
    if value and not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    whole_digits = math.floor(math.log10(abs(value))) + 1 if value else 1
    text = f"{value:,.{max(digits - whole_digits, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _speller(kind: NumberKind, span: float) -> Callable[[float, int], str]:
    if kind == "date":
        return lambda value, _: date_text(value, with_time=0 < span < 3 * 86400)
    if kind == "duration":
        return lambda value, digits: _number(value, digits) + " s"
    return _number if kind == "number" else lambda value, _: time_text(value)


def _missing_words(missing: tuple[float, float]) -> list[str]:
    return [f"missing {_change(missing, percent)}"] if any(missing) else []


def _describe_labels(parts: Sequence[Labels], missing: tuple[float, float]) -> Distribution:
    labels = sorted({label for part in parts for label in part.labels[1:]})
    places = {label: place for place, label in enumerate(labels)}
    shares = np.zeros((2, len(labels)))
    for own, part in zip(shares, parts, strict=True):
        own[[places[label] for label in part.labels[1:]]] = part.counts()[1:] / len(part)
    # In units of its sampling error, so that a rare label that appears or vanishes is named.
    moves = np.abs(shares[1] - shares[0]) / np.sqrt(shares.sum(axis=0))
    shown = np.argsort(-moves, kind="stable")[:MOST_BARS]
    # One share of two says it all, and a lone label's says no more than the missing share.
    named = shown[: min(2, len(labels) - 1) if len(labels) > 1 else int(not any(missing))]
    words = [f"{labels[k][:40]!r} {_change(shares[:, k], percent)}" for k in named]
    summary = ", ".join(words + _missing_words(missing))
    return Distribution(summary, [labels[k] for k in shown], shares[:, shown], missing, False)


def _describe_numbers(parts: Sequence[Numbers], missing: tuple[float, float]) -> Distribution:
    ordered = [np.sort(part.values[np.isfinite(part.values)]) for part in parts]
    infinite = [float(np.isinf(part.values).mean()) for part in parts]
    others = _missing_words(missing) + [f"infinite {_change(infinite, percent)}"] * any(infinite)
    filled = [values for values in ordered if len(values)]
    if not filled:
        return Distribution(", ".join(others), [], np.zeros((2, 0)), missing, False)
    least, most = min(float(v[0]) for v in filled), max(float(v[-1]) for v in filled)
    low = min(float(values[int(TAIL * len(values))]) for values in filled)
    high = max(float(values[-1 - int(TAIL * len(values))]) for values in filled)
    low, high = (low, high) if low < high else (least, most)
    kind = parts[0].kind
    spell = _speller(kind, high - low)
    if least == most:
        words = [f"always {value_text(filled[0][0], kind)}"]
    elif len(filled) < 2:
        words = []
    elif kind in ("number", "duration"):
        words = _moments(ordered, spell)
    else:
        first, second = (f"{spell(float(v[0]), 0)} to {spell(float(v[-1]), 0)}" for v in ordered)
        medians = (float(values[len(values) // 2]) for values in ordered)
        overlap = max(values[0] for values in ordered) <= min(values[-1] for values in ordered)
        words = [f"median {_change(medians, spell)}" if overlap else f"{first} → {second}"]

    middles = _bin_middles(filled, low, high, 86400 if kind == "date" else 1)
    edges = np.r_[-np.inf, middles[:-1] / 2 + middles[1:] / 2, np.inf]
    counts = np.diff([np.searchsorted(values, edges.astype(values.dtype)) for values in ordered])
    shares = counts / np.array([[len(part)] for part in parts])
    digits = next(
        (n for n in range(3, 15) if len({spell(m, n) for m in middles}) == len(middles)), 3
    )
    labels = [spell(middle, digits) for middle in middles]
    return Distribution(", ".join(words + others), labels, shares, missing, True)


def _moments(ordered: Sequence[Floats], spell: Callable[[float, int], str]) -> list[str]:
    # Dividing first keeps the squares of huge values finite.
    size = max(max(-float(values[0]), float(values[-1])) for values in ordered)
    scaled = [np.divide(values, size, dtype=np.float64) for values in ordered]
    means = [size * float(values.mean()) for values in scaled]
    deviations = [size * float(values.std()) for values in scaled]
    return [f"mean {_change(means, spell)}", f"deviation {_change(deviations, spell)}"]


def _bin_middles(samples: Sequence[Floats], low: float, high: float, unit: float) -> Floats:
    """Whole numbers and days get bins of equally many, or the plot would show false spikes."""
    count = int(np.clip(math.sqrt(min(map(len, samples))), 6, MOST_BINS))
    if low == high:
        return np.array([low])
    whole = all((values[:: 1 + len(values) // 1000] % unit == 0).all() for values in samples)
    if not whole or high - low > 2**53:
        along = (np.arange(count) + 0.5) / count
        return np.asarray(low * (1 - along) + high * along)
    values = round((high - low) / unit) + 1
    each = 1 if values <= MOST_BINS else math.ceil(values / count)
    return low + unit * (each * np.arange(math.ceil(values / each)) + (each - 1) / 2)
