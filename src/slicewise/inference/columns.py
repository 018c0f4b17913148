"""Each column alone: its histogram, the features that tests draw from it, and its effect size."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.types import Floats, Indices
from slicewise.inference.rounding import slack

COARSE_CELLS = 8
ROWS_PER_FINE_CELL = 16


class Aspect(IntEnum):
    """The ways in which a column is tested. Each is the best test for some kind of change."""

    LOCATION = 0
    SPREAD = 1
    SHAPE = 2
    DETAIL = 3


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns that a result names. Each owns one or more of the points' coordinates."""

    names: tuple[Hashable, ...]
    owners: Indices

    @classmethod
    def of(
        cls,
        columns: Mapping[Hashable, Sequence[int]] | None,
        names: Sequence[Hashable] | None,
        dim: int,
    ) -> "Columns":
        if columns is None:
            return cls(tuple(names or range(dim)), np.arange(dim))
        if not isinstance(columns, Mapping):
            raise InputError("columns must map each name to a list of column numbers")
        owners = np.full(dim, -1)
        for owner, (name, members) in enumerate(columns.items()):
            numbers = np.ravel(members)
            whole = numbers.size and numbers.dtype.kind in "iu"
            if not whole or numbers.min() < 0 or numbers.max() >= dim:
                raise InputError(
                    f"columns[{name!r}] must list numbers from 0 to {dim - 1}, not {members!r}"
                )
            if (taken := numbers[owners[numbers] >= 0]).size:
                raise InputError(f"columns lists column {taken[0]} under two names")
            owners[numbers] = owner
        if owners.min() < 0:
            raise InputError(f"columns leaves out column {owners.argmin()}")
        return cls(tuple(columns), owners)

    @property
    def widths(self) -> Indices:
        return np.bincount(self.owners)

    def sums(self, values: Floats) -> Floats:
        """Add up a number for each coordinate, column by column."""
        return np.bincount(self.owners, values).astype(np.float64)

    def are_categories(self, sample: Floats) -> Indices:
        """List the columns of several coordinates of which no row raises more than one."""
        raised = sample > sample.min(axis=0)
        wide = np.flatnonzero(self.widths > 1)
        return wide[[raised[:, self.owners == k].sum(axis=1).max() <= 1 for k in wide]]


def cell_edges(ordered: Floats) -> Floats:
    """Return the (d, cells) upper edges at quantiles of sorted columns, closer in the tails."""
    rows, dim = ordered.shape
    cells = 64 if dim <= 128 else 32 if dim <= 1024 else 16
    levels = np.sin(np.pi / 2 * np.arange(1, cells) / cells) ** 2
    edges = np.ascontiguousarray(ordered[(levels * (rows - 1)).astype(int)].T, np.float64)
    # A value that fills several edges gets a cell to itself.
    lowest, edges = np.nextafter(edges - slack(edges), -np.inf), edges + slack(edges)
    repeated = edges[:, :-1] > lowest[:, 1:]
    repeated[:, 1:] &= ~repeated[:, :-1]
    edges[:, :-1][repeated] = lowest[:, :-1][repeated]
    return np.column_stack([np.sort(edges, axis=1), np.full(dim, np.inf)])


def _standardised(scores: Floats, shares: Floats) -> Floats:
    scores = scores - (scores * shares).sum(axis=1, keepdims=True)
    deviations = np.sqrt((scores**2 * shares).sum(axis=1, keepdims=True))
    standardised: Floats = scores / np.where(deviations > 0, deviations, np.inf)
    return standardised


def _merged_cells(ranks: Floats, shares: Floats, count: int) -> Floats:
    """Return indicators of `count` wider cells, scaled so that their test is Pearson's."""
    places = np.minimum(2 / np.pi * count * np.arcsin(np.sqrt(ranks)), count - 1).astype(int)
    inside = places[:, :, None] == np.arange(count)
    totals = shares[:, None] @ inside
    indicators: Floats = inside / np.sqrt(np.where(totals > 0, totals, np.inf))
    return indicators


def cell_features(pooled_counts: Floats) -> tuple[Floats, Indices]:
    """Return the (d, cells, features) value of each feature in each cell, and each one's aspect.

    A feature that a coordinate has too few distinct values for is 0.
    """
    rows = pooled_counts[0].sum()
    shares = pooled_counts / rows
    ranks = (np.cumsum(pooled_counts, axis=1) - pooled_counts / 2) / rows
    occupied = pooled_counts > 0
    # Tukey's formula, which is close to a multiple of the normal quantile.
    location = _standardised(ranks**0.14 - (1 - ranks) ** 0.14, shares)
    skew = (location**3 * shares).sum(axis=1, keepdims=True)
    spread = _standardised(location * (location - skew), shares)
    fine = int(min(shares.shape[1], rows // ROWS_PER_FINE_CELL))
    parts = [location[:, :, None], spread[:, :, None], _merged_cells(ranks, shares, COARSE_CELLS)]
    if fine > 2 * COARSE_CELLS:
        parts.append(_merged_cells(ranks, shares, fine))
    aspects = np.repeat(np.arange(len(parts)), [part.shape[2] for part in parts])
    features = np.concatenate(parts, axis=2)
    features *= occupied.sum(axis=1)[:, None, None] > np.where(aspects == Aspect.LOCATION, 1, 2)
    return features, aspects


def moved_shares(
    columns: Columns, categories: Indices, x_counts: Floats, y_counts: Floats
) -> Floats:
    """Return each column's largest gap between the samples' shares of rows in one set of values.

    The sets are ranges (Kuiper's distance), or any categories (total variation).
    """
    below = [np.cumsum(counts, axis=1) / counts[0].sum() for counts in (x_counts, y_counts)]
    gaps = below[0] - below[1]
    highest, lowest = gaps.max(axis=1), gaps.min(axis=1)
    effects = np.zeros(len(columns.names))
    np.maximum.at(effects, columns.owners, highest - lowest)
    # The rows that raise no indicator form one more category.
    variations = np.maximum(columns.sums(highest), -columns.sums(lowest))
    many_valued = columns.sums((x_counts + y_counts > 0).sum(axis=1) > 2) > 0
    categories = categories[~many_valued[categories]]
    effects[categories] = variations[categories]
    return np.minimum(effects, 1.0)
