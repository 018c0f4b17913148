"""A 64-byte vector of floats as a Numba value.

Numba's own vectoriser cannot keep a block of sums in registers, and calls a scalar `exp`. With
this type a loop says what it wants, and LLVM maps it to the registers that the processor has.
Scalars in an expression take the vector's precision. Indices count elements of C-ordered arrays,
whatever their shape, and are not checked.
"""

import math
import operator
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.polynomial import Chebyshev, Polynomial

VECTOR_BYTES = 64


class Kind(Enum):
    """What an operation takes or returns. It gets a float as a vector, an array as its address."""

    VECTOR, ARRAY, FLOAT, INTEGER, BOOLEAN, NOTHING = range(6)


VECTOR, ARRAY, FLOAT, INTEGER, BOOLEAN, NOTHING = Kind


class Operation(NamedTuple):
    """`emit(emitter, *operands)` is the compiled meaning of `function`."""

    function: Any
    arguments: Sequence[Kind]
    returns: Kind
    emit: Callable[..., Any]


# Numba learns of them only when something is compiled.
OPERATIONS: list[Operation] = []


class Emitter:
    """Writes LLVM instructions for vectors of one precision."""

    def __init__(self, context: Any, builder: Any, vector: Any) -> None:
        self.context, self.builder, self.vector = context, builder, vector
        self.info = np.finfo(vector.dtype.name)
        self.floats = context.get_value_type(vector)
        self.integers = ir.VectorType(ir.IntType(self.info.bits), vector.lanes)
        self.bias = self.info.maxexp - 1

    def splat(self, scalar: Any) -> Any:
        first = self.builder.insert_element(self.floats(ir.Undefined), scalar, ir.IntType(32)(0))
        return self.shuffle(first, [0] * self.vector.lanes)

    def shuffle(self, value: Any, lanes: Sequence[int], second: Any = None) -> Any:
        mask = ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
        return self.builder.shuffle_vector(value, value if second is None else second, mask)

    def address(self, data: Any, index: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(data, [index]), self.floats.as_pointer())

    def number(self, value: float) -> Any:
        return self.floats([float(value)] * self.vector.lanes)

    def integer(self, value: int) -> Any:
        return self.integers([int(value)] * self.vector.lanes)

    def arithmetic(self, name: str, left: Any, right: Any) -> Any:
        return getattr(self.builder, name)(left, right, flags=("contract",))

    def intrinsic(self, name: str, operands: Sequence[Any], suffix: str = "") -> Any:
        kind = ir.FunctionType(self.floats, [operand.type for operand in operands])
        full_name = f"llvm.{name}.v{self.vector.lanes}f{self.info.bits}{suffix}"
        module = self.builder.module
        function = module.globals.get(full_name) or ir.Function(module, kind, full_name)
        return self.builder.call(function, operands)

    def choose(self, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered("<", left, right), if_less, otherwise)

    def polynomial(self, coefficients: Sequence[float], at: Any) -> Any:
        total = self.number(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            product = self.arithmetic("fmul", total, at)
            total = self.arithmetic("fadd", product, self.number(coefficient))
        return total


def builtin(*arguments: Kind, returns: Kind = VECTOR) -> Callable[[Callable[..., Any]], Any]:
    """Make an emitting function callable, without its first argument, in compiled code."""

    def declare(emit: Callable[..., Any]) -> Any:
        OPERATIONS.append(Operation(emit, arguments, returns, emit))
        return emit

    return declare


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda emitter, left, right: emitter.arithmetic(instruction, left, right)


for _function, _instruction in [
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
]:
    for _kinds in [(VECTOR, VECTOR), (VECTOR, FLOAT), (FLOAT, VECTOR)]:
        OPERATIONS.append(Operation(_function, _kinds, VECTOR, _arithmetic(_instruction)))


@builtin(ARRAY, returns=INTEGER)
def lanes(emitter: Emitter, data: Any) -> Any:
    """How many of an array's elements fill a vector."""
    return ir.IntType(np.iinfo(np.intp).bits)(emitter.vector.lanes)


@builtin(ARRAY, FLOAT)
def filled(emitter: Emitter, data: Any, value: Any) -> Any:
    """One value in every lane, in an array's precision."""
    return value


@builtin(ARRAY, INTEGER)
def load(emitter: Emitter, data: Any, index: Any) -> Any:
    return emitter.builder.load(emitter.address(data, index), align=1)


@builtin(ARRAY, INTEGER, INTEGER)
def load_first(emitter: Emitter, data: Any, index: Any, count: Any) -> Any:
    """`count` elements and then zeros. Memory past those elements is not touched."""
    builder, width = emitter.builder, emitter.vector.lanes
    places = emitter.floats([float(lane) for lane in range(width)])
    limit = emitter.splat(builder.sitofp(count, emitter.floats.element))
    operands = [
        emitter.address(data, index),
        ir.IntType(32)(1),
        builder.fcmp_ordered("<", places, limit),
        emitter.number(0),
    ]
    return emitter.intrinsic("masked.load", operands, suffix=".p0")


@builtin(ARRAY, INTEGER)
def broadcast(emitter: Emitter, data: Any, index: Any) -> Any:
    """One element of an array in every lane."""
    element = emitter.builder.load(emitter.builder.gep(data, [index]))
    return emitter.splat(element)


@builtin(ARRAY, INTEGER, VECTOR, returns=NOTHING)
def store(emitter: Emitter, data: Any, index: Any, value: Any) -> Any:
    emitter.builder.store(value, emitter.address(data, index), align=1)


@builtin(
    ARRAY,
    INTEGER,
    INTEGER,
    ARRAY,
    INTEGER,
    returns=NOTHING,
)
def transpose_strip(emitter: Emitter, data: Any, index: Any, stride: Any, out: Any, at: Any) -> Any:
    """Store as vectors the columns of a strip of rows: a row a lane, a quarter of a vector wide."""
    builder, width = emitter.builder, emitter.vector.lanes
    side, number = width // 4, index.type
    piece = ir.VectorType(emitter.floats.element, side).as_pointer()

    def joined(first: int, count: int) -> Any:
        if count == 1:
            place = builder.add(index, builder.mul(stride, number(first)))
            return builder.load(builder.bitcast(builder.gep(data, [place]), piece), align=1)
        halves = joined(first, count // 2), joined(first + count // 2 * side, count // 2)
        return emitter.shuffle(halves[0], range(count * side), halves[1])

    # Each quarter then holds a square, and shuffles within quarters are the cheap ones.
    vectors = [joined(row, 4) for row in range(side)]
    low = [q + i + k for q in range(0, width, side) for i in range(side // 2) for k in (0, width)]
    for _ in range(side // 2):
        pairs = zip(vectors, vectors[side // 2 :], strict=False)
        vectors = [
            emitter.shuffle(a, [lane + half for lane in low], b)
            for a, b in pairs
            for half in (0, side // 2)
        ]
    for column, vector in enumerate(vectors):
        builder.store(
            vector, emitter.address(out, builder.add(at, number(column * width))), align=1
        )


@builtin(VECTOR, returns=FLOAT)
def lane_sum(emitter: Emitter, value: Any) -> Any:
    half = emitter.vector.lanes // 2
    while half:
        low, high = (emitter.shuffle(value, range(start, start + half)) for start in (0, half))
        value, half = emitter.builder.fadd(low, high), half // 2
    return emitter.builder.extract_element(value, ir.IntType(32)(0))


@builtin(VECTOR, VECTOR, VECTOR, VECTOR)
def if_less(emitter: Emitter, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return emitter.choose(left, right, then, otherwise)


@builtin(VECTOR, VECTOR, returns=BOOLEAN)
def any_less(emitter: Emitter, left: Any, right: Any) -> Any:
    bits = ir.IntType(emitter.vector.lanes)
    mask = emitter.builder.bitcast(emitter.builder.fcmp_ordered("<", left, right), bits)
    return emitter.builder.icmp_unsigned("!=", mask, bits(0))


@builtin(VECTOR, VECTOR)
def smaller(emitter: Emitter, left: Any, right: Any) -> Any:
    return emitter.choose(left, right, left, right)


@builtin(VECTOR)
def sqrt(emitter: Emitter, value: Any) -> Any:
    return emitter.intrinsic("sqrt", [value])


@builtin(VECTOR)
def exp2(emitter: Emitter, power: Any) -> Any:
    """2^power, for powers that do not overflow. Results below the normal range are 0."""
    builder, digits = emitter.builder, emitter.info.nmant
    floor = emitter.number(-emitter.bias)
    power = emitter.choose(floor, power, power, floor)
    # Adding this rounds to a whole number, and leaves its biased exponent in the low bits.
    shifter = emitter.number(1.5 * 2.0**digits + emitter.bias)
    shifted = builder.fadd(power, shifter)
    fraction = builder.fsub(power, builder.fsub(shifted, shifter))
    whole = builder.shl(builder.bitcast(shifted, emitter.integers), emitter.integer(digits))
    # (2^f − 1) / f, so that 2^0 is exactly 1.
    series = Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 18)])
    economised = series.convert(domain=[-0.5, 0.5], kind=Chebyshev).cutdeg(4 if digits < 30 else 10)
    coefficients = [1.0, *economised.convert(kind=Polynomial).coef]
    return builder.fmul(
        emitter.polynomial(coefficients, fraction), builder.bitcast(whole, emitter.floats)
    )


@builtin(VECTOR)
def log2(emitter: Emitter, value: Any) -> Any:
    """The logarithm of a normal positive number; finite for 0."""
    builder, digits = emitter.builder, emitter.info.nmant
    root_half = int(np.array(math.sqrt(0.5), emitter.info.dtype).view(f"i{emitter.info.bits // 8}"))
    bits = builder.bitcast(value, emitter.integers)
    exponent = builder.ashr(builder.sub(bits, emitter.integer(root_half)), emitter.integer(digits))
    mantissa = builder.bitcast(
        builder.sub(bits, builder.shl(exponent, emitter.integer(digits))), emitter.floats
    )
    one = emitter.number(1)
    ratio = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))
    # log m = 2 artanh((m − 1) / (m + 1)), and that ratio is below 0.172.
    series = [2 / math.log(2) / (2 * k + 1) for k in range(5 if digits < 30 else 10)]
    part = builder.fmul(ratio, emitter.polynomial(series, builder.fmul(ratio, ratio)))
    narrow = builder.trunc(exponent, ir.VectorType(ir.IntType(32), emitter.vector.lanes))
    return builder.fadd(part, builder.sitofp(narrow, emitter.floats))
