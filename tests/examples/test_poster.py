"""Quick runs of the poster's experiments, whose conclusions must hold at a small size too."""

import numpy as np
import pytest
from PIL import Image

import slicewise as sw
from benchmarks.datasets import letters
from benchmarks.timing import relative_error
from examples import poster_p1_approximation as p1
from examples import poster_p2_letters as p2
from tests import brute_force

DEFINITE = ["Gaussian", "Matérn 7/2", "Matérn 3/2", "Laplace"]
KERNELS = [*DEFINITE, "Energy", "Thin plate"]
RULES = {"iid", "orthogonal", "sobol", "halton", "distance"}
FEATURES = {"iid features", "orthogonal features", "sobol features"}


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    return tmp_path_factory.mktemp("poster")


@pytest.fixture(scope="module")
def approximations(output):
    return p1.main(["--quick", "--output", str(output)])


@pytest.fixture(scope="module")
def sums(output):
    return p2.main(["--quick", "--output", str(output)])


def finest_error(curve):
    return curve[-1, -1]


def test_features_compete_only_on_positive_definite_kernels(approximations, sums):
    for name in KERNELS:
        features = FEATURES if name in DEFINITE else set()
        assert set(approximations[3][name]) == RULES | features | {"design"}
        assert set(approximations[16][name]) == RULES | features
        others = {"landmarks + distance", "auto", "exact"}
        others |= {"distance features"} if features else set()
        assert set(sums[name]) == RULES | features | others


@pytest.mark.parametrize("dim", [3, 16])
@pytest.mark.parametrize("name", KERNELS)
def test_distance_points_beat_the_other_rules_and_features(approximations, dim, name):
    curves = approximations[dim][name]
    rivals = [curves[method] for method in curves if method not in ("distance", "design")]
    assert finest_error(curves["distance"]) < min(map(finest_error, rivals))


@pytest.mark.parametrize(
    ("dim", "name", "method", "expected"),
    [
        (3, "Gaussian", "distance", 2.14),
        (3, "Matérn 3/2", "distance", 2.13),
        (3, "Laplace", "distance", 1.26),
        (3, "Energy", "distance", 1.27),
        (16, "Gaussian", "distance", 1.15),
        (16, "Energy", "distance", 0.73),
        (16, "Gaussian", "iid", 0.5),
        (16, "Gaussian", "iid features", 0.5),
    ],
)
def test_rates_are_near_the_reference(approximations, dim, name, method, expected):
    # A quick run fits five counts, from 100 errors each.
    assert p1.rate(approximations[dim][name][method]) == pytest.approx(expected, rel=0.25)


def test_designs_are_all_but_exact_for_the_gaussian(approximations):
    assert finest_error(approximations[3]["Gaussian"]["design"]) < 1e-10


def test_a_rate_ignores_errors_at_the_rounding_floor():
    counts = 10.0 * 2 ** np.arange(8)
    assert p1.rate(np.column_stack([counts, np.maximum(counts**-6, 1e-15)])) == pytest.approx(6)


@pytest.mark.parametrize("dim", [3, 16])
def test_the_worst_case_error_has_the_rate_of_the_theory(dim):
    assert p1.worst_case_rate(dim, 320) == pytest.approx(dim / (2 * dim - 2), abs=0.04)


def test_the_variance_theorem_holds():
    rows = p1.variances(2000)
    # The mean of 2,000 squared errors has a relative standard error of about 3%.
    for few, many, _ in rows.values():
        assert few == pytest.approx(many, rel=0.12)
    assert rows["Energy"] == pytest.approx([0.5225] * 3, rel=0.12)
    for name in DEFINITE:
        assert max(rows[name][:2]) < rows[name][2]


@pytest.mark.parametrize("name", KERNELS)
def test_distance_points_and_landmarks_improve_sums(sums, name):
    errors = {method: finest_error(curve) for method, curve in sums[name].items()}
    assert 0 < errors["landmarks + distance"] < errors["distance"] < errors["iid"] / 2
    assert all(errors["distance"] < errors[method] for method in FEATURES & set(errors))


def test_features_along_distance_directions_tend_to_the_true_sums():
    x, kernel = letters()[:200], sw.Gaussian(12.0)
    estimate = p2.distance_features(x, kernel, 3200, np.random.default_rng(0))
    # Each feature has a variance under 1/2, and these sums average about 0.6 a pair.
    assert relative_error(estimate, brute_force.sums(kernel, x)) < np.sqrt(0.5 / 3200) / 0.6


@pytest.mark.usefixtures("approximations", "sums")
@pytest.mark.parametrize("name", ["poster_p1", "poster_p2"])
def test_the_figure_is_written(output, name):
    with Image.open(output / f"{name}.png") as figure:
        assert np.ptp(figure.convert("RGB"), axis=2).max() > 100  # Only curves have colour.
