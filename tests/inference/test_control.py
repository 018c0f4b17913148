"""Many groups against a control."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom, false_discovery_control

import slicewise as sw
from slicewise.inference.control import _Trial, benjamini_hochberg
from slicewise.inference.splits import Splits


@settings(max_examples=40)
@given(st.lists(st.floats(1e-9, 1), min_size=1, max_size=20))
def test_adjustment_is_benjamini_and_hochbergs(pvalues):
    assert_allclose(benjamini_hochberg(np.array(pvalues)), false_discovery_control(pvalues))


class SumOfX:
    rounding = 0.0

    def __init__(self, values):
        self.values = values

    def __call__(self, masks):
        return masks @ self.values


def test_sequential_pvalues_are_valid_and_only_fall():
    rng, runs, pvalues = np.random.default_rng(0), 1500, []
    for seed in range(runs):
        trial, statistic = _Trial(None, seed), SumOfX(rng.integers(1000, size=24))
        trial.resample(statistic, Splits(12, 12, 256, seed, None))
        if not trial.settled:
            early, at_once = trial.pvalue, _Trial(None, seed)
            for own in (trial, at_once):
                own.resample(statistic, Splits(12, 12, 2048, seed, None))
            assert trial.pvalue == at_once.pvalue <= early
        pvalues.append(trial.pvalue)
    for level in (0.02, 0.1, 0.5):
        low, high = binom.interval(0.999, runs, level)
        assert low <= np.less_equal(pvalues, level).sum() <= high


@pytest.mark.parametrize("divergence", [None, "energy"])
def test_one_change_survives_among_many_groups(divergence):
    groups = np.random.default_rng(0).permutation(
        np.repeat(range(21), [30] * 5 + [2000] + [30] * 15)
    )
    x = np.random.default_rng(1).normal(size=(len(groups), 2))
    x[groups == 12] += 2
    seen = []
    result = sw.compare_to_control(
        x, groups, control=5, fdr=0.01, divergence=divergence, progress=seen.append, rng=0
    )
    assert_array_equal(result.groups, np.delete(range(21), 5))
    assert_array_equal(result.groups[result.changed], [12])
    assert_array_equal(result.changed, result.adjusted_pvalues <= 0.01)
    assert result.pvalues.min() <= 0.01 / 20
    assert result.effect_sizes[result.changed] > 0.7
    assert result.statistics.argmax() == result.pvalues.argmin()
    assert seen == sorted(seen)
    assert seen[-1] == 1


def test_tiny_groups_take_every_split():
    x = [[0, 0], [1, 0], [0, 2], [1, 1], [3, 0], [2, 2], [-1, 3]]
    result = sw.compare_to_control(x, list("xxxyyyy"), control="x", divergence="energy")
    assert result.pvalues.tolist() == [17 / 35]


def test_frames_blocks_and_threads(monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"group": np.repeat(list("abcd"), 200), "mouse": np.arange(800) // 10})
    frame["value"] = rng.normal(size=80)[frame["mouse"]] + 4 * (frame["group"] == "c")

    def changed(**options):
        found = sw.compare_to_control(
            frame[["value"]], frame["group"], control="a", rng=0, **options
        )
        return found.groups[found.changed].tolist(), found.pvalues.tolist()

    assert changed()[0] == ["b", "c", "d"]
    by_label = changed(blocks=frame["mouse"])
    assert by_label[0] == ["c"]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert changed(blocks=10) == by_label


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"control": "z"}, r"control is 'z', which is not among the groups \['a', 'b'\]"),
        ({"groups": list("aaaa")}, "groups has no label but the control's"),
        ({"groups": list("aab")}, "groups must have one label for each of the 4 rows"),
        ({"groups": pd.Series(["a", None, "b", "b"])}, "groups has missing labels"),
        ({"x": [1, np.nan, 3, 4]}, "x has NaN at row 1"),
        ({"fdr": 0}, "fdr must be a finite number at least 0.0001"),
        ({"fdr": 5}, "fdr must be less than 1"),
        ({"blocks": 3}, "blocks is 3, but a group has only 2 rows"),
    ],
)
def test_bad_input(changes, message):
    arguments = {"x": [1, 2, 3, 4], "groups": list("aabb"), "control": "a"} | changes
    with pytest.raises(sw.InputError, match=message):
        sw.compare_to_control(**arguments)
