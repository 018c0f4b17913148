"""Quick runs of the experiments on flows."""

import numpy as np
import pytest
from PIL import Image

from examples import (
    paper,
    paper_g0_level_curves,
    paper_g1_bandwidths,
    paper_g2_noise,
    paper_g3_slices,
    paper_g4_mnist,
    poster_p4_cifar,
)
from tests.flows.judge import blobs, w2


@pytest.fixture
def quick(tmp_path):
    def quick(experiment, *more):
        found = experiment.main(["--quick", "--output", str(tmp_path), *more])
        name = "_".join(experiment.__name__.split(".")[-1].split("_")[:2])
        with Image.open(tmp_path / f"{name}.png") as figure:
            assert len(figure.getcolors()) > 8
        return found

    return quick


def shares_left(curves):
    return {key: curve[1, -1] / curve[1, 0] for key, curve in curves.items()}


def test_the_judge_is_exact():
    x, y = blobs(30, 60)
    assert paper.exact_w2(1e-6 * x + 1, 1e-6 * y + 1) == pytest.approx(1e-6 * w2(x, y))


def test_g0_the_same_points_are_near_on_some_slices_and_far_on_others(quick):
    for similarities in quick(paper_g0_level_curves).values():
        assert similarities[0] > 0.9
        assert similarities[-1] < 0.01


def test_g1_only_the_cumulative_operator_bears_a_small_bandwidth(quick):
    left = {key[1:]: share for key, share in shares_left(quick(paper_g1_bandwidths)).items()}
    assert left["cumulative", 0.001] < left["identity", 0.001] < left["Gaussian MMD", 0.001]
    assert left["identity", 0.1] < left["identity", 0.001]
    assert min(left, key=left.get) == ("defaults",)


def test_g2_noisy_flows_descend(quick):
    assert max(shares_left(quick(paper_g2_noise)).values()) < 1


def test_g3_linear_slices_beat_degree_5(quick):
    left = shares_left(quick(paper_g3_slices))
    assert left["8 Gaussians", "linear"] < 0.5 < left["8 Gaussians", "degree 5"]


def test_g4_sliced_kernels_beat_a_narrow_gaussian(quick):
    left = shares_left(quick(paper_g4_mnist))
    assert max(left["identity", 0.1], left["cumulative", 0.1]) < 0.9 < left["Gaussian MMD", 0.1]


def test_p4_noise_becomes_images(quick):
    assert quick(poster_p4_cifar)["exact sums"] < 0.05


def test_p4_reads_a_file(tmp_path):
    np.savez(tmp_path / "some.npz", images=np.full((3, 32, 32, 3), 51, np.uint8))
    images = poster_p4_cifar.load_images(tmp_path / "some.npz", quick=False)
    np.testing.assert_allclose(images, np.full((3, 3072), 0.2))
