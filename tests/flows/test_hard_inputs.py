"""Ordinary inputs that are easy to get wrong, and inputs to refuse."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy.stats import spearmanr

import slicewise as sw
from tests.flows.judge import ENERGY, blobs, share_left, w2

X, Y = blobs(45)
both = pytest.mark.parametrize("divergence", [None, ENERGY], ids=["default", "energy"])


def run(x, y, divergence, **options):
    return sw.flow(x, y, divergence=divergence, **{"steps": 120, "rng": 0} | options)


@pytest.mark.parametrize("divergence", [None, ENERGY, sw.SquaredMMD(), sw.Sliced(slices=4)])
@pytest.mark.parametrize("scale", [2.0**-40, 2.0**40])
def test_scaling_the_data_scales_the_flow(divergence, scale):
    plain, scaled = (run(s * X, s * Y[:40], divergence, steps=8).particles / s for s in (1, scale))
    np.testing.assert_allclose(scaled, plain, atol=1e-7)


RNG = np.random.default_rng(0)
CASES = {
    "Unix times": (X + 1.7e9, Y + 1.7e9),
    "a far start": (X + 1e6, Y),
    "a wide start": (1e6 * X, Y),
    "a far target": (X, Y + 1e6),
    "one point at 1e6": (X, np.vstack([Y[1:], [1e6, 0]])),
    "Cauchy tails": (X, RNG.standard_cauchy(X.shape)),
    "lognormal tails": (X, np.exp(2 * RNG.normal(size=X.shape))),
    "clusters 1e4 apart": (X, X + 1e4 * (np.arange(45) % 2)[:, None]),
    "ties": (X.round(), RNG.integers(3, size=X.shape)),
    "equal particles": (np.zeros(X.shape), Y),
    "equal targets": (X, np.ones(X.shape)),
    "one point": (X[:1], Y[:1]),
    "d = 1": (X[:, 0], Y[:, 0]),
    "d = 3072": blobs(6, dim=3072),
}


@both
@pytest.mark.parametrize("case", CASES)
def test_the_target_is_reached(case, divergence):
    x, y = CASES[case]
    found = run(x, y, divergence, steps=300 if case == "one point at 1e6" else 120)
    assert found.particles.shape == x.shape
    assert share_left(found, x, y) < (0.1 if divergence else 1e-6)
    if " start" in case or "far" in case:
        assert w2(found.particles, y) < 0.1 * w2(X, Y)


def test_columns_in_any_units_and_constant_ones():
    rng = np.random.default_rng(0)
    shape = rng.normal(size=(300, 3)) @ [[1, 0.8, 0.5], [0, 0.6, -0.5], [0, 0, 0.2]]
    y = np.column_stack([shape * [1e-3, 1, 1e5], np.full(300, 7.0)])
    found = sw.flow(rng.normal(size=(200, 4)), y, rng=0).particles
    np.testing.assert_allclose(found.std(axis=0), y.std(axis=0), rtol=0.02, atol=1e-12)
    np.testing.assert_allclose(np.corrcoef(found[:, :3].T), np.corrcoef(shape.T), atol=0.02)
    np.testing.assert_allclose(found[:, 3], 7)


@pytest.mark.parametrize("tails", [np.exp, np.sinh])
def test_heavy_tails_keep_their_dependence(tails):
    rng = np.random.default_rng(0)
    y = tails(2 * rng.normal(size=(600, 4)) @ rng.normal(size=(4, 4)))
    found = sw.flow(rng.normal(size=(200, 4)), y, rng=0).particles
    np.testing.assert_allclose(spearmanr(found).statistic, spearmanr(y).statistic, atol=0.03)
    np.testing.assert_allclose(found.mean(axis=0), y.mean(axis=0), rtol=1e-6)


@both
def test_float32_far_from_the_origin(divergence):
    x, y = (np.float32(10 * points + 1e6) for points in (X, Y))
    found = run(x, y, divergence)
    assert found.particles.dtype == found.trajectory.dtype == np.float32
    assert share_left(found, x, y) < 0.05


@both
@pytest.mark.parametrize(
    "change",
    [
        np.int64,
        np.uint8,
        np.bool_,
        np.float16,
        np.ndarray.tolist,
        np.asfortranarray,
        lambda p: p.repeat(2, axis=1)[:, ::2],
    ],
)
def test_input_types(change, divergence):
    x, y = np.random.default_rng(0).integers(2, size=(2, 20, 3)).astype(float)
    given = change(x.copy())
    if isinstance(given, np.ndarray):
        given.setflags(write=False)
    found = run(given, change(y), divergence, steps=3).particles
    np.testing.assert_allclose(found, run(x, y, divergence, steps=3).particles, atol=1e-4)
    np.testing.assert_array_equal(given, x)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(frame):
    found = run(frame({"a": X[:, 0], "b": X[:, 1]}), frame({"b": Y[:, 1], "a": Y[:, 0]}), None)
    np.testing.assert_array_equal(found.particles, run(X, Y, None).particles)
    np.testing.assert_array_equal(found.target, Y)


@both
def test_tensors_come_back_as_they_came(divergence):
    x, y, seen = torch.tensor(X).float(), torch.tensor(Y).float(), []
    found = run(x, y, divergence, steps=3, callback=lambda state: seen.append(state.particles))
    for points in (found.particles, found.trajectory, *seen):
        assert (type(points), points.dtype, points.device) == (torch.Tensor, x.dtype, x.device)
    np.testing.assert_array_equal(
        found.particles, run(x.numpy(), y.numpy(), divergence, steps=3).particles
    )
    with pytest.raises(sw.InputError, match="x is on device cpu but target is on device meta"):
        run(x, y.to("meta"), divergence)


@both
def test_weights_are_counts_and_zero_drops_a_row(divergence):
    counts = np.arange(45) % 3
    assert (
        w2(run(X, Y, divergence, target_weights=counts).particles, Y.repeat(counts, axis=0)) < 0.1
    )
    found = run(X, Y, divergence, x_weights=counts, steps=5).particles
    kept = run(X[counts > 0], Y, divergence, x_weights=counts[counts > 0], steps=5).particles
    np.testing.assert_array_equal(found[counts == 0], X[counts == 0])
    np.testing.assert_allclose(found[counts > 0], kept)


@both
def test_the_same_rows_with_other_weights_move(divergence):
    weights = 1 + 9 * (np.arange(45) % 3 == 0)
    found = run(Y, Y, divergence, x_weights=weights)
    assert ENERGY(found.particles, Y, x_weights=weights) < 0.05 * ENERGY(Y, Y, x_weights=weights)


@pytest.mark.parametrize("divergence", [None, ENERGY, sw.Sliced(slices=32)])
def test_one_seed_gives_one_flow_on_any_threads(divergence, monkeypatch):
    x, y = blobs(2500, dim=16)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(lambda _: run(x, y, divergence, steps=3).particles, range(2)))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    np.testing.assert_array_equal(found, 2 * [run(x, y, divergence, steps=3).particles])
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": [[0, 1], [2, np.nan]]}, "target has NaN at row 1, column 1"),
        ({"x": [[np.inf, 0]]}, "x has infinity at row 0"),
        ({"target": np.empty((0, 2))}, "target is empty"),
        ({"target": None}, "target is None"),
        ({"target": np.ones(9)}, "x has 2 dimensions but target has 1"),
        ({"target_weights": [1, 2]}, "target_weights must have one row for each"),
        ({"target_weights": np.zeros(45)}, "target_weights is all zero"),
        ({"x_weights": -np.ones(45)}, "x_weights is negative"),
        ({"x": X[:1], "divergence": sw.SquaredMMD(unbiased=True)}, "x has only one row"),
        ({"divergence": sw.Sliced}, "divergence must be a divergence such as"),
        ({"divergence": sw.Sliced(lambda *line: 1.0)}, "has no gradient"),
        *(
            ({"divergence": sw.SquaredMMD(kernel)}, "is no distance")
            for kernel in ("multiquadric", "thin_plate", "logarithmic", sw.Riesz(-1 / 2))
        ),
        ({"scheme": sw.Euler}, "scheme must be"),
        ({"steps": -1}, "steps must be"),
        ({"steps": 10**10}, "steps is .* over the limit"),
        ({"move_tol": -1}, "move_tol must be"),
        ({"patience": 0}, "patience must be"),
        ({"callback": 3}, "callback must be"),
        ({"snapshots": 0}, "snapshots must be"),
        ({"snapshots": [1.5]}, "each of snapshots must be"),
        ({"rng": "a"}, "rng must be"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(sw.InputError, match=message):
        sw.flow(**{"x": X, "target": Y} | options)


@pytest.mark.parametrize(
    ("scheme", "name", "value"),
    [
        (sw.Euler, "step", 0),
        (sw.Euler, "noise", -1),
        (sw.Euler, "decay", "1/k"),
        (sw.Euler, "slices", "old"),
        (sw.Momentum, "step", np.nan),
        (sw.Momentum, "momentum", 1),
        (sw.Momentum, "anneal", "no"),
    ],
)
def test_bad_schemes_are_named(scheme, name, value):
    with pytest.raises(sw.InputError, match=f"{name} must be"):
        scheme(**{name: value})
