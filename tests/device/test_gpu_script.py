"""A rehearsal of the GPU benchmark, on a few CPU tensors."""

import numpy as np
import pytest
import torch

from benchmarks import gpu, timing
from slicewise._backends.torch import tiles

REHEARSAL = ["--device", "cpu", "--backends", "torch", "--repeats", "1", "--seconds", "1e-9"]


@pytest.fixture(autouse=True)
def small(monkeypatch, tmp_path):
    images = np.random.default_rng(0).random((40, 7, 7), np.float32)
    monkeypatch.setattr(gpu, "images", lambda _: images)
    monkeypatch.setattr(gpu, "LOSS_POINTS", [64])
    monkeypatch.setattr(gpu, "MOST_SLICES", 10)
    monkeypatch.setattr(gpu, "FIGURE", tmp_path / "figure.png")
    monkeypatch.setattr(timing, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)


def unless_of_speed(failures):
    return [claim for claim in failures if "×" not in claim]


def test_it_passes_a_right_backend():
    assert not unless_of_speed(gpu.main(["exact", "auto", "losses", "poster", *REHEARSAL]))
    assert gpu.FIGURE.exists()


def test_it_fails_a_wrong_backend(monkeypatch):
    evaluate = tiles.evaluate
    monkeypatch.setattr(tiles, "evaluate", lambda *arguments: 1.2 * evaluate(*arguments))
    assert len(unless_of_speed(gpu.main(["exact", "auto", "losses", *REHEARSAL]))) == 1 + 3 + 2
