"""Quick runs of the estimators' examples."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from examples import density_colours, kernel_pca_letters, ridge_inpainting, svm_letters


@pytest.fixture
def quick(tmp_path):
    yield ["--quick", "--output", str(tmp_path)]
    assert len(list(tmp_path.glob("*.png"))) == 1


def test_the_rarest_colour_is_an_isolated_one(quick):
    model, colours, scores = density_colours.main(quick)
    distances = cdist(colours[[scores.argmin(), scores.argmax()]], colours)
    rare, common = np.sum(distances < 2 * model.bandwidth_, axis=1)
    assert 100 * rare < common


def test_hidden_pixels_are_restored(quick):
    # The quick run's photograph is four times coarser, so its petals are lost.
    assert ridge_inpainting.main(quick) > 0.75


def test_kernel_components_beat_all_linear_ones(quick):
    scores = kernel_pca_letters.main(quick)
    assert scores["rbf"][64] > scores["linear"][16] + 0.03


def test_the_search_finds_a_good_machine(quick):
    assert svm_letters.main(quick) > 0.8
