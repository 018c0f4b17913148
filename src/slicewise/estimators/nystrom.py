"""Features on landmarks, whose inner products are near the kernel: F = K_xc L⁻ᵀ, LLᵀ = K_cc."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from slicewise._core.threads import blocks, map_jobs, run_jobs
from slicewise._core.types import Floats
from slicewise.estimators.grams import Gram

ROWS_PER_JOB = 1024
ROUNDING = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Nystrom:
    """The features of the kernel plus `constant`."""

    gram: Gram
    landmarks: Floats
    factor: Floats
    constant: float

    @classmethod
    def of(
        cls, gram: Gram, candidates: Floats, *, least: float = 0.0, shifted: bool = False
    ) -> "Nystrom":
        """Keep the candidates that add more than `least` to the diagonal, and at least one.

        With `shifted`, a constant makes a kernel such as −r positive definite.
        """
        matrix = gram.matrix(candidates, candidates)
        largest = float(np.abs(matrix).max())
        constant = 2 * largest if shifted and matrix.diagonal().min() <= 0 else 0.0
        least = max(least, 1e3 * ROUNDING * largest)
        factor, order, rank, _ = lapack.dpstrf(matrix + constant, tol=least, lower=True)
        if not rank:  # No landmark has a positive diagonal, so any factor serves as well.
            return cls(gram, candidates[:1], np.full((1, 1), np.sqrt(largest) or 1.0), constant)
        factor = np.asfortranarray(np.tril(factor[:rank, :rank]))
        return cls(gram, candidates[order[:rank] - 1], factor, constant)

    def _solve(self, values: Floats, transposed: bool = False) -> Floats:
        solved: Floats = solve_triangular(
            self.factor, values, trans=int(transposed), lower=True, check_finite=False
        )
        return solved

    @cached_property
    def _whitener(self) -> Floats:
        return self._solve(np.eye(len(self.factor))).T

    def features(self, x: Floats) -> Floats:
        """Return F itself."""

        def work(rows: slice) -> Floats:
            return (self.gram.matrix(self.landmarks, x[rows]) + self.constant) @ self._whitener

        return np.concatenate(map_jobs(work, blocks(len(x), ROWS_PER_JOB)))

    def missed(self, x: Floats) -> Floats:
        """Return what the features miss of each point's k(x, x)."""

        def work(rows: slice) -> Floats:
            features = self._solve(self.gram.matrix(x[rows], self.landmarks) + self.constant)
            diagonal = self.gram.matrix(x[rows], x[rows]).diagonal() + self.constant
            return np.asarray(np.maximum(diagonal - (features**2).sum(axis=0), 0))

        return np.concatenate(map_jobs(work, blocks(len(x), 256)))

    def project(self, x: Floats, weights: Floats) -> Floats:
        """Return Fᵀ weights."""
        sums = self.gram.sums(x, self.landmarks, weights)
        return self._solve(sums + self.constant * weights.sum(axis=0))

    def combine(self, x: Floats, coefficients: Floats) -> Floats:
        """Return F coefficients."""
        weights = self._solve(coefficients, transposed=True)
        sums = self.gram.sums(self.landmarks, x, weights)
        sums += self.constant * weights.sum(axis=0)
        return sums

    def moments(self, x: Floats, scales: Floats | None, accuracy: float) -> tuple[Floats, Floats]:
        """Return GᵀG and the sum of the rows of G, which are those of F times `scales`.

        It is three times quicker to divide by L at the end, if the rounding allows it.
        """
        count, weight = len(self.factor), len(x) if scales is None else scales @ scales
        pivots = self.factor.diagonal() ** 2
        # The least eigenvalue of K_cc is seldom 100 times below the last pivot.
        rounding = ROUNDING * weight * pivots[0] * np.sqrt(count)
        early = 100 * rounding * (pivots[0] / pivots[-1]) > accuracy
        whitener = self._whitener if early else None
        second, first = np.zeros((count, count)), np.zeros(count)

        def work(rows: slice) -> tuple[Floats, Floats]:
            block = self.gram.matrix(self.landmarks, x[rows])
            if self.constant:
                block += self.constant
            block = block if whitener is None else block @ whitener
            if scales is not None:
                block *= scales[rows, None]
            return block.T @ block, block.sum(axis=0)

        def collect(rows: slice, result: tuple[Floats, Floats]) -> None:
            second[:] += result[0]
            first[:] += result[1]

        run_jobs(work, blocks(len(x), max(ROWS_PER_JOB, count)), collect)
        if early:
            return second, first
        lower = np.tril(lapack.dsygst(second.T, self.factor, lower=True, overwrite_a=True)[0])
        return lower + np.tril(lower, -1).T, self._solve(first)
