"""The largest eigenpairs of a centred kernel matrix, by a block Krylov method."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from slicewise._core.errors import InputError
from slicewise._core.threads import blocks
from slicewise._core.types import Floats
from slicewise.estimators.grams import Gram
from slicewise.estimators.nystrom import ROUNDING, Nystrom
from slicewise.estimators.operators import CENTRAL_SEEDS, Operator, Operators, Probes
from slicewise.sums.solving import planning

# Up to the first size a dense solver is quickest. Past the second it is refused.
SMALL_MATRIX, LARGEST_MATRIX = 600, 20_000
# A block method pays while there are this many rows for each eigenpair.
ROWS_PER_PAIR = 20
# scikit-learn's rule: eigenvalues below this share of the largest are 0.
NEGLIGIBLE = 1e-12
# An eigenvector's residual may be this many tolerances of its eigenvalue.
RESIDUAL_TOLERANCES = 10.0
# The shares of that which the operator, the solver and the two together may use.
OPERATOR_SHARE, SOLVER_SHARE, CHECK_SHARE = 0.7, 0.5, 0.9
# A check draws its probes again, a few times, while the eigenvalues are still in doubt.
LUMP_PROBES, CHECK_PROBES, MOST_DRAWS = 192, 768, 8
STANDARD_ERRORS = 4.0
BLOCKS_IN_BASIS = 3
MOST_STEPS = 1000
ROWS_PER_PASS = 2**14


@dataclass(frozen=True, eq=False)
class Eigenpairs:
    """Falling eigenvalues, unit eigenvectors v, and the means of K v."""

    values: Floats
    vectors: Floats
    means: Floats
    operator: Operator
    noise: float  # what rounding may have done to the eigenvalues

    def cleaned(self) -> "Eigenpairs":
        """Set negligible eigenvalues to 0, and make each vector's largest entry positive."""
        values, top = self.values, max(self.values[0], 0.0)
        if values[-1] < -max(1e-5 * top, self.noise):
            raise InputError(
                f"kernel is not positive definite: it has the eigenvalue {values[-1]:.3g}, beside "
                f"a largest of {top:.3g}. Take another kernel, or fewer n_components"
            )
        values = np.where(values > max(NEGLIGIBLE * top, self.noise), values, 0.0)
        signs = np.where(self.vectors.max(axis=0) >= -self.vectors.min(axis=0), 1.0, -1.0)
        return Eigenpairs(values, self.vectors * signs, self.means * signs, self.operator, 0.0)


def _largest(matrix: Floats, count: int) -> tuple[Floats, Floats]:
    # The drivers for a subset lose eigenvalues that are repeated many times.
    values, vectors = linalg.eigh(matrix, driver="evd", overwrite_a=True, check_finite=False)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def _dense(gram: Gram, x: Floats, count: int) -> Eigenpairs:
    if len(x) > LARGEST_MATRIX:
        raise InputError(
            f"{count:,} components of {len(x):,} rows need the whole matrix, which is refused past "
            f"{LARGEST_MATRIX:,} rows: set n_components to at most {len(x) // ROWS_PER_PAIR:,}"
        )
    matrix = gram.matrix(x, x)
    noise = 8 * ROUNDING * len(x) * max(matrix.max(), -matrix.min())
    means = matrix.mean(axis=1)
    matrix -= means
    means -= means.mean()
    matrix -= means[:, None]
    values, vectors = _largest(matrix.T, count)
    return Eigenpairs(values, vectors, means @ vectors, Operator(gram, x), noise)


class _Basis:
    """Orthonormal rows that each add up to 0, and their images under one operator."""

    def __init__(self, operator: Operator, room: int, dtype: type[np.floating]) -> None:
        self.operator, self.size = operator, 0
        self._rows, self._images = np.empty((2, room, len(operator.x)), dtype)
        self._projected, self._means = np.zeros((room, room)), np.zeros(room)

    def extend(self, block: Floats) -> bool:
        """Add what is new in these rows, and return whether anything was."""
        rows = self._rows[: self.size]
        for _ in range(2):
            block -= block.mean(axis=1, keepdims=True, dtype=np.float64).astype(block.dtype)
            block /= np.sqrt(np.vecdot(block, block))[:, None] + np.finfo(block.dtype).tiny
            if self.size:
                block -= (block @ rows.T) @ rows
            sizes, axes = np.linalg.eigh((block @ block.T).astype(np.float64))
            new = sizes > 100 * np.finfo(block.dtype).eps
            block = (axes[:, new] / np.sqrt(sizes[new])).T.astype(block.dtype) @ block
        if not len(block):
            return False
        added = slice(self.size, self.size + len(block))
        self._rows[added], self.size = block, added.stop
        del block
        images = self._images[added]
        self.operator(self._rows[added].T, out=images.T)
        self._means[added] = images.mean(axis=1, dtype=np.float64)
        images -= self._means[added, None].astype(images.dtype)
        self._projected[added, : self.size] = self._images[added] @ self._rows[: self.size].T
        return True

    def rotate(self, most: int) -> Floats:
        """Keep up to `most` Ritz vectors, and return their values."""
        size = self.size
        values, axes = _largest(self._projected[:size, :size].copy(), most)
        turn, self.size = np.ascontiguousarray(axes.T, self._rows.dtype), len(values)
        for part in blocks(self._rows.shape[1], ROWS_PER_PASS):
            for array in (self._rows, self._images):
                array[: self.size, part] = turn @ array[:size, part]
        self._means[: self.size] = self._means[:size] @ axes
        self._projected[: self.size, : self.size] = np.diag(values)
        return values

    def residuals(self, values: Floats) -> Floats:
        residuals: Floats = self._rows[: len(values)] * -values[:, None].astype(self._rows.dtype)
        residuals += self._images[: len(values)]
        return residuals

    def vectors(self, count: int) -> tuple[Floats, Floats]:
        """Return the first rows as float64 columns that add up to 0, and their images' means."""
        vectors = np.array(self._rows[:count].T, np.float64, order="C")
        vectors -= self._rows[:count].mean(axis=1, dtype=np.float64)
        return vectors, self._means[:count].copy()

    def images_at(self, probes: Probes, count: int) -> Floats:
        return np.asarray(self._images[:count, probes.rows].T + self._means[:count])


class _Iteration:
    """Starts from the eigenvectors of a few landmarks, and refines them on closer operators."""

    def __init__(
        self, gram: Gram, x: Floats, count: int, tol: float, rng: np.random.Generator
    ) -> None:
        self.x, self.count, self.tol, self.rng = x, count, tol, rng
        self.block = count + max(4, count // 3)
        self.operators = Operators(gram, x, rng)
        seeds = self.operators.seeds
        if 4 * self.block > CENTRAL_SEEDS:
            seeds = self.operators.more_landmarks(seeds, len(seeds) + 4 * self.block)
        self.nystrom = Nystrom.of(gram, seeds, shifted=True)
        # A bound on the norm of the matrix before it is centred.
        self.norm = len(x) * float(np.abs(gram.matrix(seeds, seeds)).max())
        self.noise = 50 * ROUNDING * self.norm
        # Any lump of rows that an approximation misses shows in its sums of ones.
        self.ones = np.ones((len(x), 1))
        self.lumps = self.operators.probes(self.ones, LUMP_PROBES)
        self.complete = False  # whether the start has passed that test

    def _sees_all(self, sums_of_ones: Floats, values: Floats) -> bool:
        """Whether what these sums miss is too small to make one of the wanted eigenvalues."""
        missed = np.abs(sums_of_ones - self.lumps.sums).max()
        return bool(missed <= max(values[self.count - 1] / 2, self._floor(values)))

    def _floor(self, values: Floats) -> float:
        return max(self.noise, NEGLIGIBLE * float(values[0]), 1e-300)

    def _goals(self, values: Floats) -> Floats:
        return np.maximum(RESIDUAL_TOLERANCES * self.tol * np.abs(values), self._floor(values))

    def _start(self) -> tuple[Floats, Floats, bool]:
        nystrom, x = self.nystrom, self.x
        second, first = nystrom.moments(x, None, 1e9 * self.noise)
        found, axes = _largest(second - np.outer(first, first / len(x)), self.block)
        found = found[found > self.noise]
        values, vectors = np.zeros(self.block), np.empty((len(x), self.block))
        values[: len(found)] = found
        if len(found):
            vectors[:, : len(found)] = nystrom.combine(x, axes[:, : len(found)] / np.sqrt(found))
        vectors[:, len(found) :] = self._random(self.block - len(found))
        vectors -= self.ones.T @ vectors / len(x)
        sums = nystrom.combine(x[self.lumps.rows], first[:, None]) - nystrom.constant * len(x)
        return values, vectors, self._sees_all(sums, values)

    def _random(self, columns: int) -> Floats:
        return self.rng.normal(0, len(self.x) ** -0.5, (len(self.x), columns))

    def _converge(self, basis: _Basis) -> Floats | None:
        for _ in range(MOST_STEPS):
            values = basis.rotate((BLOCKS_IN_BASIS - 1) * self.block)[: self.block]
            residuals = basis.residuals(values)
            norms = np.sqrt(np.vecdot(residuals, residuals))
            # An eigenvalue is off by at most its residual, or that squared over the gap.
            slack = self._goals(values) / RESIDUAL_TOLERANCES / 4
            gaps = np.maximum(values - values[-1] - norms[-1], slack)
            enough = np.minimum(np.sqrt(slack) * np.sqrt(gaps), SOLVER_SHARE * self._goals(values))
            open_ = norms > np.maximum(enough, self._floor(values))
            # A spare vector matters only while it might still rise among the wanted ones.
            rising = values + 2 * norms > (1 + self.tol / 2) * values[self.count - 1]
            if not (open_ & rising).any():
                return values
            residuals = residuals[open_]
            if not basis.extend(residuals):
                break
        return None

    def _checked(self, basis: _Basis, values: Floats, vectors: Floats) -> Floats | None:
        """Return the change of the projected matrix that exact probes show, if all is well."""
        operator, count = basis.operator, self.count
        if operator.exact:
            return np.zeros((self.block,) * 2)
        if not (self.complete or self._sees_all(operator.at(self.lumps.rows, self.ones), values)):
            return None
        goals = self._goals(values)
        change, squares, variances = np.zeros((self.block,) * 2), 0 * goals, 0 * goals
        for draws in range(1, MOST_DRAWS + 1):
            probes = self.operators.check_probes(operator, vectors, CHECK_PROBES)
            errors = probes.sums - basis.images_at(probes, self.block)
            squares += probes.norms(errors / goals) ** 2
            if not (squares / draws <= CHECK_SHARE**2)[:count].all():
                break
            # The eigenvalues move by v·(K − K̂)v, which the probes estimate without bias.
            stretched = vectors[probes.rows] / probes.chances[:, None]
            change += stretched.T @ errors
            # Probes are evenly spaced, so the steps between neighbours tell the variance.
            terms = stretched * (errors / goals) * np.sqrt(1 - probes.chances)[:, None]
            variances += (np.diff(terms, axis=0) ** 2).sum(axis=0) / 2
            if (STANDARD_ERRORS * np.sqrt(variances[:count]) <= draws / RESIDUAL_TOLERANCES).all():
                return (change + change.T) / (2 * draws)
        return None

    def run(self) -> Eigenpairs | None:
        values, vectors, self.complete = self._start()
        count, block = self.count, self.block
        while True:
            allowed = OPERATOR_SHARE * self._goals(values)[:count]
            operator = self.operators.suited_to(vectors[:, :count], allowed)
            roomy = allowed.min() > 200 * np.finfo(np.float32).eps * max(values[0], self.norm / 100)
            single = roomy and not operator.exact and 1e-15 < values[0] < 1e15
            dtype = np.float32 if single else np.float64
            if not self.complete:  # An eigenvector that the start lacks is found only from noise.
                vectors += self._random(block)
            start: Floats = np.array(vectors.T, dtype, order="C")
            basis = _Basis(operator, BLOCKS_IN_BASIS * block, dtype)
            del vectors
            basis.extend(start)
            del start
            found = self._converge(basis)
            vectors, means = basis.vectors(block)
            if found is not None:
                values = found
                if (change := self._checked(basis, values, vectors)) is not None:
                    del basis
                    values, axes = _largest(np.diag(values) + change, count)
                    return Eigenpairs(values, vectors @ axes, means @ axes, operator, self.noise)
            if operator.exact:
                return None
            del basis


def eigenpairs(
    gram: Gram, x: Floats, count: int, tol: float, rng: np.random.Generator
) -> Eigenpairs:
    """Return the `count` largest eigenpairs of H K H, where H takes away the mean."""
    found = None
    if len(x) > max(SMALL_MATRIX, ROWS_PER_PAIR * count - 1):
        with planning():
            found = _Iteration(gram, x, count, tol, rng).run()
    return (found or _dense(gram, x, count)).cleaned()
