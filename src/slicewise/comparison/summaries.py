"""Describes how a column is distributed in each table, in words and as shares to plot."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from slicewise._core.types import Floats
from slicewise.comparison.columns import Column
from slicewise.comparison.dates import date_text, time_text
from slicewise.comparison.kinds import as_labels, value_text
from slicewise.tables.cells import Labels, NumberKind, Numbers

MOST_BINS, MOST_BARS = 30, 8
# The plot leaves this share at each end to its outer bins, or one far value would squeeze the rest.
TAIL = 0.005

# From a value and its number of digits to words.
Speller = Callable[[float, int], str]


@dataclass(frozen=True, eq=False)
class Distribution:
    """The share of each table's rows in each bin, as (2, bins), and the share that is missing.

    The `bins` are categories, or else the middles of ranges, which `spell` puts into words.
    """

    summary: str
    bins: list[str] | list[float]
    shares: Floats
    missing: tuple[float, float]
    spell: Speller | None = None

    @property
    def ordered(self) -> bool:
        return self.spell is not None

    @property
    def labels(self) -> list[str]:
        """The bins' names, with just enough digits to tell them apart."""
        if self.spell is None:
            return list(map(str, self.bins))
        return _told_apart(list(map(float, self.bins)), self.spell)


def describe(column: Column) -> Distribution:
    first, second = (np.count_nonzero(part.missing()) / len(part) for part in column.parts)
    numbers = [part for part in column.parts if isinstance(part, Numbers)]
    if numbers and column.kind != "boolean":
        return _describe_numbers(numbers, (first, second))
    labels = [as_labels(part) if isinstance(part, Numbers) else part for part in column.parts]
    return _describe_labels(labels, (first, second))


def percent(share: float, digits: int = 3) -> str:
    return np.format_float_positional(100 * share, digits, fractional=False, trim="-") + "%"


def _told_apart(values: Sequence[float], spell: Speller) -> list[str]:
    for digits in range(3, 15) if len(set(values)) == len(values) else ():
        if len(set(words := [spell(value, digits) for value in values])) == len(values):
            return words
    return [spell(value, 3) for value in values]


def _change(pair: Iterable[float], spell: Speller) -> str:
    return " → ".join(_told_apart(list(pair), spell))


def _number(value: float, digits: int) -> str:
    if value and not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    whole_digits = math.floor(math.log10(abs(value))) + 1 if value else 1
    text = f"{value:,.{max(digits - whole_digits, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def _spelled(kind: NumberKind, span: float, value: float, digits: int) -> str:
    if kind == "date":
        return date_text(value, with_time=0 < span < 3 * 86400)
    return (
        time_text(value) if kind == "time" else _number(value, digits) + " s" * (kind != "number")
    )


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
    return Distribution(summary, [labels[k] for k in shown], shares[:, shown], missing)


def _describe_numbers(parts: Sequence[Numbers], missing: tuple[float, float]) -> Distribution:
    ordered = [np.sort(part.values) for part in parts]
    infinite = [np.count_nonzero(np.isinf(values)) / len(values) for values in ordered]
    others = _missing_words(missing)
    others += [f"infinite {_change(infinite, percent)}"] if any(infinite) else []
    ordered = [values[np.isfinite(values)] for values in ordered] if others else ordered
    filled = [values for values in ordered if len(values)]
    if not filled:
        return Distribution(", ".join(others), [], np.zeros((2, 0)), missing)
    least, most = min(float(v[0]) for v in filled), max(float(v[-1]) for v in filled)
    low = min(float(values[int(TAIL * len(values))]) for values in filled)
    high = max(float(values[-1 - int(TAIL * len(values))]) for values in filled)
    low, high = (low, high) if low < high else (least, most)
    kind = parts[0].kind
    spell = partial(_spelled, kind, high - low)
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
    edges = np.concatenate([[-np.inf], middles[:-1] / 2 + middles[1:] / 2, [np.inf]])
    counts = np.diff([values.searchsorted(edges.astype(values.dtype)) for values in ordered])
    shares = counts / np.array([[len(part)] for part in parts])
    return Distribution(", ".join(words + others), middles.tolist(), shares, missing, spell)


def _moments(ordered: Sequence[Floats], spell: Speller) -> list[str]:
    # Dividing first keeps the squares of huge values finite.
    size = max(max(-float(values[0]), float(values[-1])) for values in ordered)
    means, deviations = [], []
    for values in ordered:
        scaled = np.divide(values, size, dtype=np.float64)
        scaled -= (mean := float(scaled.sum()) / len(values))
        means.append(size * mean)
        deviations.append(size * math.sqrt(scaled @ scaled / len(values)))
    return [f"mean {_change(means, spell)}", f"deviation {_change(deviations, spell)}"]


def _bin_middles(samples: Sequence[Floats], low: float, high: float, unit: float) -> Floats:
    """Whole numbers and days get bins of equally many, or the plot would show false spikes."""
    count = min(max(math.isqrt(min(map(len, samples))), 6), MOST_BINS)
    if low == high:
        return np.array([low])
    whole = all((values[:: 1 + len(values) // 1000] % unit == 0).all() for values in samples)
    if not whole or high - low > 2**53:
        along = (np.arange(count) + 0.5) / count
        return np.asarray(low * (1 - along) + high * along)
    values = round((high - low) / unit) + 1
    each = 1 if values <= MOST_BINS else math.ceil(values / count)
    return low + unit * (each * np.arange(math.ceil(values / each)) + (each - 1) / 2)
