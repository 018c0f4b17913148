"""The rows of the estimators: each is fitted on one half of the points, and used on the other."""

import math
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from scipy.linalg import solve
from scipy.ndimage import map_coordinates
from scipy.sparse.linalg import eigsh
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn import decomposition, kernel_ridge, neighbors
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KernelCenterer
from sklearn.svm import SVC

from benchmarks.ratios.data import Case
from benchmarks.ratios.rows import TRIAL_POINTS, Judge, Peer, Prepare, Row
from benchmarks.timing import relative_error
from slicewise.estimators import KernelDensity, KernelPCA, KernelRidge, KernelSVC

TOL, PROBES, COMPONENTS, NOISE = 1e-3, 32, 10, 0.3


def _gamma(case: Case) -> float:
    return 0.5 / case.scale**2


def _rbf(case: Case) -> dict:
    return {"kernel": "rbf", "gamma": _gamma(case)}


def _matrix(case: Case, rows: np.ndarray) -> np.ndarray:
    return rbf_kernel(rows.astype(float), case.x.astype(float), _gamma(case))


def _within_reach(judge: Judge) -> Judge:
    """The true fit needs the whole matrix."""
    return lambda case, found: judge(case, found) if case.count <= TRIAL_POINTS else math.nan


def _nystroem(prepare: Callable[..., Prepare], head: Callable) -> Peer:
    def model(count: int, case: Case):
        options = {"n_components": min(count, len(case.x)), "random_state": 0}
        return make_pipeline(Nystroem(gamma=_gamma(case), **options), head())

    first, *finer = (prepare(partial(model, 2**k)) for k in range(6, 11))
    # The embeddings' spectrum is too flat for any number that could be quicker.
    return Peer("Nystroem", first, 1, 200_000, finer=tuple(finer), dims=(2, 32))


@cache
def _bandwidth(case: Case) -> float:
    """The default of slicewise, since scikit-learn's rules ignore the scale of the data."""
    return KernelDensity().fit(case.x).bandwidth_


def _log_volume(case: Case) -> float:
    return math.log(len(case.x)) + case.dim * math.log(_bandwidth(case) * math.sqrt(2 * math.pi))


@cache
def _true_logs(case: Case) -> np.ndarray:
    parts = np.array_split(case.x, 1 + case.count // 10_000)
    squares = np.hstack([cdist(case.y[:PROBES], part, "sqeuclidean") for part in parts])
    return logsumexp(squares * (-0.5 / _bandwidth(case) ** 2), axis=1) - _log_volume(case)


def _judge_density(case: Case, logs) -> float:
    return float(np.abs(np.asarray(logs)[:PROBES] - _true_logs(case)).max())


def _density(kind: Callable) -> Prepare:
    def prepare(case: Case) -> Callable:
        model, x, y = kind(bandwidth=_bandwidth(case)), case.x, case.y
        return lambda: model.fit(x).score_samples(y)

    return prepare


def _torch_density(case: Case) -> Callable:
    x, y = torch.from_numpy(case.x), torch.from_numpy(case.y)
    factor, volume = -0.5 / _bandwidth(case) ** 2, _log_volume(case)

    def block(rows: torch.Tensor) -> torch.Tensor:
        return torch.cdist(rows, x).square_().mul_(factor).logsumexp(1) - volume

    def blocked(rows: torch.Tensor) -> torch.Tensor:
        parts = (torch.cdist(rows, part).square_().mul_(factor) for part in x.split(1024))
        return torch.stack([part.logsumexp(1) for part in parts]).logsumexp(0) - volume

    return (
        partial(block, y) if len(x) <= 1024 else lambda: torch.cat([*map(blocked, y.split(1024))])
    )


def binned_log_density(x: np.ndarray, y: np.ndarray, bandwidth: float, nodes: int) -> np.ndarray:
    from KDEpy import FFTKDE

    grid, values = FFTKDE(bw=bandwidth).fit(x).evaluate(nodes)
    places = (y - grid[0]) * ((nodes - 1) / (grid[-1] - grid[0]))
    # Twice as quick as RegularGridInterpolator.
    return np.log(map_coordinates(values.reshape(nodes, nodes), places.T, order=1, mode="nearest"))


def _kdepy(nodes: int) -> Prepare:
    return lambda case: partial(binned_log_density, case.x, case.y, _bandwidth(case), nodes)


_tree = _density(partial(neighbors.KernelDensity, rtol=TOL))
DENSITY_PEERS = [
    Peer("torch", _torch_density, 2),
    # Scott's bandwidth holds n^(2/3) neighbours in the plane.
    Peer("scikit-learn", _tree, 1.5, dims=(2,)),
    Peer("scikit-learn", _tree, 2, most_points=100, dims=(32, 768)),
    Peer("KDEpy", _kdepy(256), 1, 10**6, finer=(_kdepy(1024),), dims=(2,)),
]


@cache
def _true_eigenvalues(case: Case) -> np.ndarray:
    matrix = KernelCenterer().fit_transform(_matrix(case, case.x))
    return eigsh(matrix, COMPONENTS, which="LA", tol=1e-6, return_eigenvectors=False)[::-1]


def _judge_pca(case: Case, model) -> float:
    values = getattr(model, "eigenvalues_", None)
    values = model[-1].singular_values_ ** 2 if values is None else values
    return float(np.abs(values / _true_eigenvalues(case) - 1).max())


def _pca(make: Callable) -> Prepare:
    def fit_and_transform(model, x: np.ndarray, y: np.ndarray):
        model.fit(x).transform(y)
        return model

    return lambda case: partial(fit_and_transform, make(case), case.x, case.y)


def _their_pca(case: Case) -> decomposition.KernelPCA:
    solver = "arpack" if len(case.x) > 200 else "dense"
    return decomposition.KernelPCA(COMPONENTS, **_rbf(case), eigen_solver=solver, tol=TOL / 10)


PCA_PEERS = [
    Peer("scikit-learn", _pca(_their_pca), 2),
    _nystroem(_pca, partial(decomposition.PCA, COMPONENTS, svd_solver="covariance_eigh")),
]


@cache
def targets(case: Case) -> np.ndarray:
    """A smooth function of two random directions, plus noise."""
    rng = np.random.default_rng(0)
    along = case.x @ rng.standard_normal((case.dim, 2)).astype(case.dtype)
    low, middle, high = np.quantile(along[:1000], [0.25, 0.5, 0.75], axis=0)
    first, second = ((along - middle) / (high - low)).T
    noise = NOISE * rng.standard_normal(len(along))
    return (np.sin(2 * first) + np.tanh(first * second) + noise).astype(case.dtype)


def _labels(case: Case) -> np.ndarray:
    return (targets(case) > 0).astype(int)


def _supervised(answers: Callable, make: Callable) -> Prepare:
    def prepare(case: Case) -> Callable:
        model, x, y, known = make(case), case.x, case.y, answers(case)
        return lambda: model.fit(x, known).predict(y)

    return prepare


_regression, _classification = partial(_supervised, targets), partial(_supervised, _labels)


@cache
def _true_predictions(case: Case) -> np.ndarray:
    matrix = _matrix(case, case.x)
    matrix[np.diag_indices_from(matrix)] += 1
    dual = solve(matrix.T, targets(case).astype(float), assume_a="pos", overwrite_a=True)
    return _matrix(case, case.y[:1000]) @ dual


def _judge_ridge(case: Case, predictions: np.ndarray) -> float:
    return relative_error(predictions[:1000], _true_predictions(case))


RIDGE_PEERS = [
    Peer("scikit-learn", _regression(lambda case: kernel_ridge.KernelRidge(**_rbf(case))), 2),
    _nystroem(_regression, partial(Ridge, fit_intercept=False, copy_X=False)),
]


@cache
def _true_decisions(case: Case) -> np.ndarray:
    model = SVC(kernel="precomputed", tol=1e-6).fit(_matrix(case, case.x), _labels(case))
    return model.decision_function(_matrix(case, case.y[:1000]))


def _judge_svm(case: Case, labels: np.ndarray) -> float:
    """The largest true decision value whose sign is missed."""
    truth = _true_decisions(case)
    return float(np.abs(truth[labels[:1000] != (truth > 0)]).max(initial=0))


def _svc_on_a_matrix(case: Case) -> Callable:
    """In many dimensions, BLAS makes the matrix far sooner than LIBSVM."""
    x, y, labels, kernel = case.x, case.y, _labels(case), partial(rbf_kernel, gamma=_gamma(case))
    return lambda: SVC(kernel="precomputed").fit(kernel(x), labels).predict(kernel(y, x))


_svc = _classification(lambda case: SVC(**_rbf(case)))
SVM_PEERS = [
    Peer("scikit-learn", _svc, 2, dims=(2, 32)),
    Peer("scikit-learn", _svc, 2, most_points=100, dims=(768,)),
    Peer("precomputed SVC", _svc_on_a_matrix, 2),
]

_row = partial(Row, interface="scikit-learn", tol=TOL)
ROWS = [
    _row(
        "KernelDensity",
        prepare=_density(KernelDensity),
        peers=DENSITY_PEERS,
        judge=_judge_density,
        most_points={32: 100_000, 768: 30_000},
    ),
    _row(
        "KernelPCA",
        prepare=_pca(lambda case: KernelPCA(COMPONENTS, **_rbf(case))),
        peers=PCA_PEERS,
        judge=_within_reach(_judge_pca),
        most_points={768: 30_000},
    ),
    _row(
        "KernelRidge",
        prepare=_regression(lambda case: KernelRidge(**_rbf(case))),
        peers=RIDGE_PEERS,
        judge=_within_reach(_judge_ridge),
        most_points={32: 60_000, 768: 30_000},
    ),
    _row(
        "KernelSVC",
        prepare=_classification(lambda case: KernelSVC(**_rbf(case))),
        peers=SVM_PEERS,
        judge=_within_reach(_judge_svm),
        most_points={2: 60_000, 32: 60_000, 768: 30_000},
    ),
]
