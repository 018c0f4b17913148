"""Vector operations on a grid whose cells each hold two numbers, which move as one.

`cells` is an array of uint32 cell numbers, of which each operation uses a vector's worth from
`index` on.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from slicewise._backends.cpu.vectors import ARRAY, INTEGER, NOTHING, VECTOR, Emitter, builtin


def _addresses(emitter: Emitter, grid: Any, cells: Any, index: Any) -> Iterator[Any]:
    builder = emitter.builder
    pairs = builder.bitcast(grid, ir.VectorType(grid.type.pointee, 2).as_pointer())
    first = builder.gep(cells, [index])
    for lane in range(emitter.vector.lanes):
        cell = builder.load(builder.gep(first, [index.type(lane)]))
        yield builder.gep(pairs, [builder.zext(cell, index.type)])


@builtin(VECTOR, ARRAY, INTEGER)
def split_cells(emitter: Emitter, places: Any, cells: Any, index: Any) -> Any:
    """Store the whole parts of non-negative places, and return their fractions."""
    builder = emitter.builder
    whole = builder.fptosi(places, ir.VectorType(ir.IntType(32), emitter.vector.lanes))
    address = builder.bitcast(builder.gep(cells, [index]), whole.type.as_pointer())
    builder.store(whole, address, align=1)
    return builder.fsub(places, builder.sitofp(whole, emitter.floats))


@builtin(VECTOR, VECTOR, ARRAY, ARRAY, INTEGER, returns=NOTHING)
def add_to_cells(
    emitter: Emitter, first: Any, second: Any, grid: Any, cells: Any, index: Any
) -> Any:
    """Add each lane's two numbers to its cell of a float64 grid."""
    builder, width = emitter.builder, emitter.vector.lanes
    both = emitter.shuffle(first, [i + k * width for i in range(width) for k in (0, 1)], second)
    if emitter.info.bits < 64:
        both = builder.fpext(both, ir.VectorType(ir.DoubleType(), 2 * width))
    for lane, address in enumerate(_addresses(emitter, grid, cells, index)):
        pair = emitter.shuffle(both, [2 * lane, 2 * lane + 1])
        builder.store(builder.fadd(builder.load(address, align=1), pair), address, align=1)


@builtin(VECTOR, ARRAY, ARRAY, INTEGER)
def read_cells(emitter: Emitter, fractions: Any, grid: Any, cells: Any, index: Any) -> Any:
    """Return first + second · fraction for each lane's cell, on a grid of the same precision."""
    # Separate loads beat the gather instruction on many processors.
    parts = [emitter.builder.load(at, align=1) for at in _addresses(emitter, grid, cells, index)]
    while len(parts) > 1:
        joined = range(2 * parts[0].type.count)
        parts = [
            emitter.shuffle(a, joined, b) for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    first, second = (emitter.shuffle(parts[0], range(k, len(joined), 2)) for k in (0, 1))
    return emitter.arithmetic("fadd", first, emitter.arithmetic("fmul", second, fractions))
