import numpy as np
import pytest
from numpy.testing import assert_allclose

from slicewise._backends.cpu.lines import Block, LineReader, LineSpreader, projected_blocks
from tests.sums.samples import normal

NODES = 21
ROUNDING = {np.float32: 1e-4, np.float64: 1e-5}
DTYPES = pytest.mark.parametrize("dtype", ROUNDING)


def hats(positions):
    """Return the (lines, points, nodes) shares of linear interpolation."""
    return np.maximum(0, 1 - np.abs(positions.clip(0, NODES - 1)[..., None] - np.arange(NODES)))


def assert_transfers(blocks, positions, dtype):
    (lines, count), shares = positions.shape, hats(positions)
    weights, grids = normal(count, 2, seed=3), normal(lines, 2, NODES, seed=4)
    spreader, reader = LineSpreader(lines, 2, NODES), LineReader(grids, np.dtype(dtype))
    values, room = np.einsum("lpn,lcn->clp", shares, grids), ROUNDING[dtype]
    for rows, block in blocks:
        spreader.add(block, weights[rows])
        assert_allclose(reader.read(block, summed=False), values[..., rows], atol=2 * room)
        total = reader.read(block, summed=True)[:, 0]
        assert_allclose(total, values[..., rows].sum(axis=1), atol=lines * 2 * room)
    spread = np.einsum("lpn,pc->lcn", shares, weights)
    assert_allclose(spreader.grids(), spread, atol=room * np.sqrt(count))


@DTYPES
@pytest.mark.parametrize(
    ("count", "dim", "lines"), [(1, 1, 1), (17, 3, 5), (100, 40, 6), (2100, 2, 13), (1030, 33, 7)]
)
def test_projected_points(count, dim, lines, dtype):
    points, centre = (5 + normal(count, dim)).astype(dtype), np.full(dim, 5.0)
    directions = 5 * normal(lines, dim, seed=1) / np.sqrt(dim)
    positions = directions @ (points - centre).T + 10
    assert_transfers(projected_blocks(points, centre, directions, 10.0), positions, dtype)


@DTYPES
def test_positions_on_nodes_and_off_the_grid(dtype):
    positions = np.array([[0, 1, 2.5, 20, -3, 99, 1e30, -1e30]] * 2, dtype)
    shifts = np.array([0, -1.0])
    blocks = [(slice(None), Block.at(positions, shifts))]
    assert_transfers(blocks, positions + shifts[:, None], dtype)
