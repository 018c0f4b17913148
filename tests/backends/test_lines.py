import numpy as np
import pytest
from numpy.testing import assert_allclose

from slicewise._backends.cpu.line_grids import Projection
from slicewise._backends.primitives import read_lines, spread_on_lines
from slicewise._backends.torch import blocks
from slicewise._core.devices import to_host
from tests.sums.samples import normal

NODES = 21
ROUNDING = {np.float32: 1e-4, np.float64: 1e-5}
DTYPES = pytest.mark.parametrize("dtype", ROUNDING)
SIZES = pytest.mark.parametrize(
    ("count", "dim", "lines"), [(1, 1, 1), (17, 3, 5), (100, 40, 38), (2100, 2, 13), (1030, 33, 7)]
)


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_ENTRIES", 20_000)


def positions_of(points, projection):
    positions = (points - projection.centre) @ projection.directions.T + projection.shifts
    return positions.T.clip(0, NODES - 1)


def assert_transfers(points, projection, place):
    shares = np.maximum(0, 1 - np.abs(positions_of(points, projection)[..., None] - range(NODES)))
    (lines, count, _), room = shares.shape, ROUNDING[points.dtype.type]
    weights, grids = normal(count, 2, seed=3), normal(lines, 2, NODES, seed=4)
    values = np.einsum("lpn,lcn->clp", shares, grids)
    apart = read_lines(place(points), projection, grids, along=np.eye(lines))
    assert_allclose(to_host(apart), values, atol=2 * room)
    total = read_lines(place(points), projection, grids)[:, 0]
    assert_allclose(total, values.sum(axis=1), atol=lines * 2 * room)
    spread = spread_on_lines(place(points), projection, weights, NODES)
    assert_allclose(spread, np.einsum("lpn,pc->lcn", shares, weights), atol=room * np.sqrt(count))


@DTYPES
@SIZES
def test_projected_points(count, dim, lines, dtype, place):
    directions = 5 * normal(lines, dim, seed=1) / np.sqrt(dim)
    projection = Projection(np.full(dim, 5.0), directions, 10 + normal(lines))
    assert_transfers((5 + normal(count, dim)).astype(dtype), projection, place)


@DTYPES
def test_positions_on_nodes_and_off_the_grid(dtype, place):
    points = np.array([0, 1, 2.5, 20, -3, 99, 1e30, -1e30], dtype)[:, None]
    assert_transfers(points, Projection(np.zeros(1), np.ones((2, 1)), np.array([0, -1.0])), place)


@DTYPES
@SIZES
def test_rounded_points(count, dim, lines, dtype, place):
    # Positions lie in the middle of their cells, where rounding cannot move them to another.
    points, directions = np.round(2 * normal(count, dim)), np.round(normal(lines, dim, seed=1))
    projection = Projection(np.ones(dim), directions, np.full(lines, 10.5))
    weights = normal(count, 2) * [1e-20, 1e20]
    cells = positions_of(points, projection).astype(int)
    truth = np.einsum("lpn,pc->lcn", cells[..., None] == range(NODES), weights)
    grids = spread_on_lines(place(points.astype(dtype)), projection, weights, NODES, rounded=True)
    assert_allclose(grids, truth, rtol=1e-10)
