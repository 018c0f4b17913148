import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

from slicewise._backends.cpu.splines import SplineGrid
from slicewise._backends.primitives import grid_beside
from slicewise._core.devices import to_host
from tests.sums.samples import normal

GRIDS = pytest.mark.parametrize("shape", [(15,), (9, 13), (10, 8, 11)])
ORDERS = pytest.mark.parametrize("order", [4, 6, 8])


def shares(positions, shape, order, slope_axis=None):
    """Return each point's share of each node, from SciPy's B-splines."""
    spline = BSpline.basis_element(np.arange(order + 1), extrapolate=False)
    product = np.ones((len(positions), 1))
    for axis, nodes in enumerate(shape):
        places = positions[:, axis, None] + order - 1 - np.arange(nodes)
        along = np.nan_to_num(spline(places, nu=int(axis == slope_axis)))
        product = (product[:, :, None] * along[:, None]).reshape(len(positions), -1)
    return product


def inside(shape, order):
    return np.random.default_rng(0).random((50, len(shape))) * (np.array(shape) - order + 1)


@GRIDS
@ORDERS
def test_spreading(shape, order, place):
    grid, positions, weights = SplineGrid(2, shape, order), inside(shape, order), normal(50, 2)
    grid = grid_beside(grid, place(positions))
    grid.add(place(positions), weights)
    assert_allclose(
        to_host(grid.nodes).reshape(2, -1), weights.T @ shares(positions, shape, order), 0, 1e-12
    )


@GRIDS
@ORDERS
def test_reading_values_and_slopes(shape, order, place):
    grid, positions, nodes = SplineGrid(2, shape, order), inside(shape, order), normal(2, *shape)
    grid.nodes[:] = nodes
    grid = grid_beside(grid, place(positions))
    for axis in (None, *range(len(shape))):
        expected = shares(positions, shape, order, axis) @ nodes.reshape(2, -1).T
        assert_allclose(to_host(grid.read(place(positions), axis)), expected, atol=1e-12)


@GRIDS
@pytest.mark.parametrize("position", [-1e30, 1e30])
def test_points_off_the_grid_move_to_its_edge(position, shape, place):
    positions = place(np.full((1, len(shape)), position))
    grid = grid_beside(SplineGrid(1, shape, 6), positions)
    grid.add(positions, np.ones((1, 1)))
    edge = np.clip(position, 0, np.array([shape]) - 5.0)
    assert_allclose(to_host(grid.nodes).reshape(1, -1), shares(edge, shape, 6), atol=1e-5)
