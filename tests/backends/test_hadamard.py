import numpy as np
import pytest
from numpy.testing import assert_allclose

from slicewise._backends.cpu.hadamard import HadamardLines


@pytest.mark.parametrize(("dim", "size"), [(64, 64), (100, 64), (300, 256)])
def test_histograms_count_the_projections(dim, size):
    rng, ends, spacing, nodes = np.random.default_rng(0), np.array([3, 290, 301]), 0.25, 16
    lines = HadamardLines.draw(2, size, dim, rng)
    x, weights, centre = rng.standard_normal((301, dim)), rng.random(301), rng.random(dim)
    places = lines.project(x - centre) / spacing + lines.shifts.ravel() + (nodes - 3) / 2
    expected, groups = np.zeros((3, len(lines), nodes)), ends.searchsorted(range(301), "right")
    cells = groups[:, None], np.arange(len(lines)), np.clip(places, 0, nodes - 1).astype(int)
    np.add.at(expected, cells, weights[:, None])
    assert_allclose(lines.histograms(x, weights, ends, (centre, spacing, nodes)), expected)


def test_directions_are_uniform_also_as_one_column_sees_them():
    dim, rng = 70, np.random.default_rng(0)
    rows = HadamardLines.draw(300, 64, dim, rng).project(np.eye(dim))
    assert_allclose(np.linalg.norm(rows, axis=0), 1)
    assert_allclose(np.mean(rows**4), 3 / (dim * (dim + 2)), rtol=0.02)
    # The lines of one set must differ along an axis, or the set would count as one.
    assert (rows[0].reshape(300, 64) ** 2).mean(axis=1).std() < 0.5 / dim
