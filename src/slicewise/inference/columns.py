"""The columns that a result names, and their effect sizes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from slicewise._core.errors import InputError
from slicewise._core.types import Floats, Indices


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
        if not len(wide := np.flatnonzero(self.widths > 1)):
            return wide
        raised = sample > sample.min(axis=0)
        return wide[[raised[:, self.owners == k].sum(axis=1).max() <= 1 for k in wide]]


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
