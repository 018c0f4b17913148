"""The geometry of the report's plots. Templates turn it into SVG, and escape every label."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slicewise._core.types import Floats
from slicewise.comparison.summaries import Distribution, percent

WIDTH, HEIGHT = 440, 170
LEFT, RIGHT, TOP, BOTTOM = 44, WIDTH - 12, 12, HEIGHT - 24
LABEL_WIDTH, LONGEST_LABEL, BAR = 130, 18, 11
NULL_BINS = 30


class Mark(NamedTuple):
    """A label at a place on one axis."""

    at: float
    text: str


class Bar(NamedTuple):
    """One table's share of a category."""

    top: float
    length: float
    text: str


@dataclass(frozen=True)
class Histogram:
    """One outline for each series, as the points of a polygon."""

    outlines: list[str]
    x_marks: list[Mark]
    y_marks: list[Mark]
    pointer: Mark | None = None


@dataclass(frozen=True)
class Bars:
    """A label and a pair of bars for each category."""

    rows: list[tuple[Mark, list[Bar]]]
    height: float


def histogram(distribution: Distribution) -> Histogram:
    labels = distribution.labels
    step = (RIGHT - LEFT) / len(labels)
    # A character takes about 7 units.
    room = 7 * max(map(len, labels)) + 16
    every = math.ceil(room / step)
    marks = [
        Mark(LEFT + step * (k + 0.5), labels[k]) for k in range(every // 2, len(labels), every)
    ]
    outlines, y_marks = _outlines(distribution.shares, LEFT, RIGHT)
    return Histogram(outlines, [mark for mark in marks if mark.at + room / 2 <= WIDTH + 8], y_marks)


def null_histogram(null: Floats, observed: float) -> Histogram:
    """Plot the statistic of the shuffled tables. One far beyond them is put at the edge."""
    finite = null[np.isfinite(null)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    span = high - low or 1.0
    counts, _ = np.histogram(finite, NULL_BINS, (low, low + span))
    end = LEFT + 0.75 * (RIGHT - LEFT)
    outlines, y_marks = _outlines(counts[None] / len(null), LEFT, end)
    marks = [Mark(LEFT + t * (end - LEFT), f"{low + t * span:.3g}") for t in (0, 0.5, 1)]
    at = LEFT + (observed - low) / span * (end - LEFT)
    text = f"these tables: {observed:.3g}" + " (off the scale)" * (at > RIGHT)
    return Histogram(outlines, marks, y_marks, Mark(min(max(at, LEFT), RIGHT), text))


def _outlines(shares: Floats, left: float, right: float) -> tuple[list[str], list[Mark]]:
    top = _round_up(float(shares.max()))
    edges = np.linspace(left, right, shares.shape[1] + 1).repeat(2)
    outlines = []
    for series in shares:
        heights = BOTTOM - np.r_[0, series.repeat(2), 0] / top * (BOTTOM - TOP)
        outlines.append(" ".join(f"{x:.1f},{y:.1f}" for x, y in zip(edges, heights, strict=True)))
    return outlines, [Mark(BOTTOM - t * (BOTTOM - TOP), percent(t * top)) for t in (0, 0.5, 1)]


def _round_up(share: float) -> float:
    unit = 10.0 ** math.floor(math.log10(share or 1))
    return next(k * unit for k in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if k * unit >= share)


def _shortened(label: str) -> str:
    return label if len(label) <= LONGEST_LABEL else label[: LONGEST_LABEL - 1] + "…"


def bars(distribution: Distribution) -> Bars:
    """Plot the categories and the missing values. Of ordered bins, a histogram shows the rest."""
    labels = [] if distribution.ordered else list(map(_shortened, distribution.labels))
    shares = distribution.shares[:, : len(labels)]
    if any(distribution.missing):
        labels, shares = [*labels, "(missing)"], np.column_stack([shares, distribution.missing])
    scale = (RIGHT - LABEL_WIDTH - 44) / (float(shares.max(initial=0)) or 1)
    pitch = 2 * BAR + 7
    rows = [
        (
            Mark(pitch * row + BAR + 4, label),
            [Bar(pitch * row + BAR * side, scale * s, percent(s)) for side, s in enumerate(pair)],
        )
        for row, (label, pair) in enumerate(zip(labels, shares.T.tolist(), strict=True))
    ]
    return Bars(rows, pitch * len(rows))
