"""A test's witness at points that lie in chunks."""

from functools import partial

from slicewise._core.inputs import point_shape
from slicewise._core.types import Floats, Indices, UserArray
from slicewise.distributed.blocks import Block
from slicewise.distributed.rows import Rows
from slicewise.distributed.stored import Naming, Stored, as_stored
from slicewise.inference.witness import Witness, lowest


def _rows(witness: Witness, stored: Stored) -> Rows:
    dim = point_shape(stored.name, stored.shape)[1]
    return Rows.of(stored, None, witness._order(stored.name, stored, dim))


def _values(witness: Witness, naming: Naming, block: Block) -> Floats:
    naming.magnitude(block.points, block.rows[0])
    return witness._values(block.points)


def chunked_values(witness: Witness, points: UserArray) -> UserArray:
    """Return the witness at every row, as a lazy array for points on Dask."""
    stored = as_stored("points", points)
    rows = _rows(witness, stored)
    work, dtype = partial(_values, witness, rows.naming), stored.dtype
    return rows.mapped(lambda block: work(block).astype(dtype), (), stored, dtype)


def lowest_rows(witness: Witness, name: str, points: UserArray, sign: int, count: int) -> Indices:
    """Return the rows at which `sign` times the witness is lowest."""
    rows = _rows(witness, as_stored(name, points))
    values = partial(_values, witness, rows.naming)

    def kept(block: Block) -> Block:
        return block[lowest(block.points, count)]

    def work(block: Block) -> Block:
        return kept(Block(sign * values(block), block.weights, block.rows))

    return rows.total(work, lambda first, later: kept(first + later)).rows
