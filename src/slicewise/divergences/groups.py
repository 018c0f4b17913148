"""A divergence between every two groups of rows, or between each group and one of them."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from slicewise._core.errors import InputError, check_count
from slicewise._core.inputs import as_points, host_readable
from slicewise._core.labels import label_codes
from slicewise._core.types import Floats, Indices, Seed, UserArray
from slicewise.divergences.base import Divergence
from slicewise.divergences.mmd import SquaredMMD
from slicewise.divergences.samples import Samples, as_probabilities, masses
from slicewise.divergences.sliced import Sliced
from slicewise.divergences.unbiasing import own_share, unbiasing_term
from slicewise.kernels import Kernel
from slicewise.slices.rules import as_generator
from slicewise.sums.group_forms import Groups
from slicewise.sums.group_slices import group_forms
from slicewise.sums.methods import Auto, Exact, as_method
from slicewise.sums.problem import Problem

# The matrix and its working copies then take a few gigabytes.
MOST_GROUPS = 10_000
ENERGY_DISTANCE = SquaredMMD("energy")


@dataclass(frozen=True, eq=False)
class PairwiseResult:
    """Divergences between groups. `result[a, b]` looks one up by its labels.

    Attributes:
        values: (groups, groups), or (groups,) if all were compared with one.
        labels: The groups, in sorted order.
        against: The label of that one group, or None.
    """

    values: UserArray
    labels: tuple[Hashable, ...]
    against: Hashable = None

    def __getitem__(self, key: Any) -> UserArray:
        if self.against is None and not (isinstance(key, tuple) and len(key) == 2):
            raise KeyError(f"a matrix takes two labels, as in result[a, b], not {key!r}")
        labels = key if self.against is None else (key,)
        for label in labels:
            if label not in self.labels:
                raise KeyError(label)
        return self.values[tuple(map(self.labels.index, labels))]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(np.asarray(host_readable("values", self.values)), dtype=dtype, copy=copy)

    def to_pandas(self) -> Any:
        """Return a data frame with the labels as its index and columns."""
        columns = self.labels if self.against is None else [self.against]
        import pandas as pd

        return pd.DataFrame(np.array(self), self.labels, columns)


class _Grouped:
    """The rows that have weight, sorted by group."""

    def __init__(self, x: Floats, codes: Indices, weights: Floats, labels: list[Any]) -> None:
        counted = np.flatnonzero(weights)
        order = counted[np.argsort(codes[counted], kind="stable")]
        sizes = np.bincount(codes[order], minlength=len(labels))
        if not sizes.all():
            raise InputError(f"weights is all zero in group {labels[sizes.argmin()]!r}")
        self.x, self.ends, self.labels = x[order], np.cumsum(sizes), labels
        self.weights = weights[order] / np.bincount(codes, weights)[codes[order]]
        rows = list(map(slice, (self.ends - sizes).tolist(), self.ends.tolist()))
        self.points, self.masses = ([own[r] for r in rows] for own in (self.x, self.weights))

    @cached_property
    def unless_equal(self) -> list[Floats | None]:
        return [None if np.ptp(w) == 0 else w for w in self.masses]

    def missing_pairs(self, values: Floats, against: int | None) -> Indices:
        if against is None:
            return np.argwhere(np.isnan(values) & np.tri(len(values), k=-1, dtype=bool))
        rows = np.flatnonzero(np.isnan(values[:, 0]))
        return np.column_stack([rows, np.full(len(rows), against)])

    def fill(
        self, values: Floats, against: int | None, divergence: Divergence, rng: np.random.Generator
    ) -> None:
        """Compute the entries that are NaN. All pairs get the same random numbers."""
        pairs, state = self.missing_pairs(values, against), rng.bit_generator.state
        if not len(pairs):
            return
        if isinstance(divergence, Sliced):
            found = divergence.between_groups(self.points, self.unless_equal, pairs, rng)
        else:
            found = np.empty(len(pairs))
            for place, (i, j) in enumerate(pairs):
                rng.bit_generator.state, weights = state, self.unless_equal
                samples = Samples(self.points[i], self.points[j], weights[i], weights[j])
                found[place] = divergence._value(samples, rng)
        if against is None:
            values[pairs[:, 0], pairs[:, 1]] = found
            upper = np.triu_indices(len(values), 1)
            values[upper] = values.T[upper]
        else:
            values[pairs[:, 0], 0] = found


def _matrix(
    grouped: _Grouped, against: int | None, divergence: Divergence, rng: np.random.Generator
) -> Floats:
    count, columns = (
        len(grouped.labels),
        slice(None) if against is None else slice(against, against + 1),
    )
    values = np.full((count, count if against is None else 1), np.nan)
    own = np.arange(count)[:, None] == np.arange(count)[columns]
    if not isinstance(divergence, SquaredMMD):
        values[own] = 0
        grouped.fill(values, against, divergence, rng)
        return values

    # One kernel serves all pairs, or their values could not be compared.
    kernel = divergence.kernel_for(grouped.x, rng, grouped.masses)
    method = as_method(divergence.method)
    for label, weights in zip(grouped.labels, grouped.masses, strict=True):
        if divergence.unbiased:
            own_share(f"group {label!r}", weights)
    if isinstance(kernel, Kernel) and isinstance(method, Auto | Exact):
        tol = divergence.tol if isinstance(method, Auto) else 0.0
        problem = Problem(grouped.x, grouped.x, kernel, tol).in_working_precision()
        values = group_forms(Groups(problem, grouped.weights, grouped.ends, columns), rng)
    values[own] = 0
    grouped.fill(values, against, replace(divergence, kernel=kernel, unbiased=False), rng)
    if divergence.unbiased:
        sizes = np.where(values == 0, np.inf, np.abs(values))
        least = sizes.min(axis=1)
        least[columns] = sizes.min(axis=0)
        each = zip(grouped.points, grouped.masses, np.nan_to_num(least, posinf=0), strict=True)
        terms = np.array(
            [unbiasing_term(x, w, kernel, divergence.tol, b, method, rng).value for x, w, b in each]
        )
        values += terms[:, None] + terms[columns]
    return values


def pairwise(
    x: UserArray,
    groups: UserArray,
    *,
    divergence: Divergence = ENERGY_DISTANCE,
    against: Hashable = None,
    weights: UserArray = None,
    rng: Seed = None,
) -> PairwiseResult:
    """Return a divergence between every two groups of rows, or of each group `against` one.

    `SquaredMMD` and `Sliced` handle each group's points once, rather than once for each pair.
    All pairs share one set of slices, and one default scale, which comes from all of `x`.

    Args:
        x: The (N, d) rows.
        groups: One label for each row. A full matrix may have up to 10,000 groups.
        divergence: By default the energy distance. Each entry of an MMD is within its `tol`.
        against: The label of the one group to compare all with.
        weights: A weight for each row. They are normalised within each group.
        rng: A seed or generator.

    Example:
        >>> found = pairwise([0, 1, 3, 4, 9], ["a", "a", "b", "b", "c"])
        >>> float(found["a", "b"])
        5.0
    """
    if not isinstance(divergence, Divergence):
        raise InputError(
            f"divergence must be one such as SquaredMMD() or Sliced(), not {divergence!r}"
        )
    points, _, result = as_points(x, weights=weights)
    distinct, codes = label_codes("groups", groups, len(points))
    labels = list(distinct) if distinct.dtype.kind in "mM" else distinct.tolist()
    if distinct.dtype.kind == "M" and isinstance(against, str):
        against = next((day for day in labels if against in (str(day), str(day)[:10])), against)
    if against is None:
        check_count("the number of groups", len(labels), most=MOST_GROUPS)
    elif against not in labels:
        raise InputError(f"against is {against!r}, which is not among the groups")
    shares = masses(as_probabilities("weights", weights, len(points))[0], len(points))
    place = None if against is None else labels.index(against)
    values = _matrix(_Grouped(points, codes, shares, labels), place, divergence, as_generator(rng))
    return PairwiseResult(
        result.convert(values if place is None else values[:, 0]), tuple(labels), against
    )
