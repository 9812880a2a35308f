"""A matrix product for compiled loops, on matrices too small to repay a call to BLAS.

Numba cannot be told to keep a tile of sums in vector registers, so this emits those instructions.
"""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from pixelq.arrays import Array, compiled

LANES = 16
ZERO = np.float32(0)
_NAME = "pixelq.product"
_INDEX, _ADDRESS, _FLOAT = ir.IntType(64), ir.IntType(8).as_pointer(), ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, LANES)
# Sums may be reordered, so that loops are vectorised; NaN still spreads. Nothing allocates, so no
# view of an array needs counting.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "_nrt": False}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    return compiled(function, no_cfunc_wrapper=True, **_OPTIONS)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """One that only kernels call. As a function of its own it would be compiled twice, with its
    sums in two orders, and the first run after an install would differ from later ones.
    """
    return register_jitable(error_model="numpy", forceinline=True, **_OPTIONS)(function)


def room(*shape: int) -> Array:
    """It begins on a cache line, so that no vector straddles two."""
    spare = np.empty(prod(shape) + LANES, np.float32)
    return np.ndarray(shape, np.float32, spare, _bytes_to_a_line(spare))


@compiled
def _bytes_to_a_line(array: Array) -> np.int64:
    """In Python, asking for an address takes longer than the allocation."""
    return -np.int64(array.ctypes.data) % (4 * LANES)


def padded(columns: int) -> int:
    return -(-columns // LANES) * LANES


def widened(array: Array) -> Array:
    """A copy whose rows are filled up with zeros, as `multiply` needs them."""
    wide = room(*array.shape[:-1], padded(array.shape[-1]))
    wide[..., : array.shape[-1]], wide[..., array.shape[-1] :] = array, 0
    return wide


def _multiply(_: Any, left: Any, right: Any, start: Any, result: Any) -> Any:
    """result = left @ right + start, in float32. `start` is a matrix, a row for all, or None.

    `left` may have any strides. The others have contiguous rows, of a multiple of LANES columns.
    Shapes are not checked.
    """
    if any(
        one != types.none and one.dtype != types.float32 for one in (left, right, start, result)
    ):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        operands: list[Any] = []
        for kind, value in zip(signature.args, values, strict=True):
            if kind == types.none:
                operands += [_ADDRESS(None), _INDEX(0), _INDEX(0)]
                continue
            array = context.make_array(kind)(context, builder, value)
            strides = cgutils.unpack_tuple(builder, array.strides)
            operands += [builder.bitcast(array.data, _ADDRESS), *[_INDEX(0), *strides][-2:]]
            if len(operands) == 3:
                sizes = cgutils.unpack_tuple(builder, array.shape)
        sizes.append(builder.extract_value(array.shape, 1))
        # As many rows as leave their sums in registers.
        most_rows = 8 if "+avx512f" in context.codegen().magic_tuple()[2] else 6
        builder.call(_product(builder.module, most_rows), [*sizes, *operands])

    return types.none(left, right, start, result), emit


multiply: Any = intrinsic(_multiply)


def _moving_lanes(adds: bool) -> Any:
    """LANES numbers, from a place in one contiguous array to a place in another. Numba would move
    so few one at a time.
    """

    def move(_: Any, source: Any, first: Any, goal: Any, place: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            def vector(at: int) -> Any:
                array = context.make_array(signature.args[at])(context, builder, values[at])
                address = builder.gep(array.data, [values[at + 1]])
                return builder.bitcast(address, _VECTOR.as_pointer())

            lanes = builder.load(vector(0), align=4)
            if adds:
                lanes = builder.fadd(lanes, builder.load(vector(2), align=4))
            builder.store(lanes, vector(2), align=4)

        return types.none(source, types.intp, goal, types.intp), emit

    return intrinsic(move)


copy_lanes, add_lanes = _moving_lanes(False), _moving_lanes(True)


def _product(module: Any, most_rows: int) -> Any:
    """Cuts the result into tiles of LANES columns and nearly equal heights."""
    if _NAME in module.globals:
        return module.globals[_NAME]
    kind = ir.FunctionType(ir.VoidType(), [_INDEX] * 3 + [_ADDRESS, _INDEX, _INDEX] * 4)
    function = ir.Function(module, kind, _NAME)
    function.linkage = "linkonce_odr"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    rows, depth, columns, *operands = function.args
    tiles = builder.udiv(builder.add(rows, _INDEX(most_rows - 1)), _INDEX(most_rows))
    with builder.if_then(builder.icmp_signed(">", rows, _INDEX(0))):
        usual = builder.udiv(builder.add(rows, builder.sub(tiles, _INDEX(1))), tiles)
        with (
            cgutils.for_range_slice(builder, _INDEX(0), columns, _INDEX(LANES)) as (column, _),
            cgutils.for_range_slice(builder, _INDEX(0), rows, usual) as (row, _),
        ):
            left = builder.sub(rows, row)
            height = builder.select(builder.icmp_signed("<", left, usual), left, usual)
            done = function.append_basic_block()
            choice = builder.switch(height, done)
            for count in range(1, most_rows + 1):
                choice.add_case(count, block := function.append_basic_block())
                builder.position_at_end(block)
                _tile(builder, operands, [row, count], column, depth)
                builder.branch(done)
            builder.position_at_end(done)
    builder.ret_void()
    return function


def _tile(builder: Any, operands: list[Any], span: list[Any], column: Any, depth: Any) -> None:
    left, right, start, result = (operands[first : first + 3] for first in range(0, 12, 3))

    def number(matrix: list[Any], row: Any, place: Any) -> Any:
        offset = builder.add(builder.mul(row, matrix[1]), builder.mul(place, matrix[2]))
        return builder.bitcast(builder.gep(matrix[0], [offset]), _FLOAT.as_pointer())

    def vector(matrix: list[Any], row: Any) -> Any:
        return builder.bitcast(number(matrix, row, column), _VECTOR.as_pointer())

    rows = [builder.add(span[0], _INDEX(offset)) for offset in range(span[1])]
    sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in rows]
    with builder.if_then(cgutils.is_not_null(builder, start[0])):
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(vector(start, row), align=4), total)
    with cgutils.for_range(builder, depth) as loop:
        across = builder.load(vector(right, loop.index), align=4)
        for row, total in zip(rows, sums, strict=True):
            factor = builder.load(number(left, row, loop.index))
            first_lane = builder.insert_element(_VECTOR(None), factor, ir.IntType(32)(0))
            lanes = ir.VectorType(ir.IntType(32), LANES)(None)
            term = builder.fmul(
                builder.shuffle_vector(first_lane, first_lane, lanes), across, flags=["contract"]
            )
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
    for row, total in zip(rows, sums, strict=True):
        builder.store(builder.load(total), vector(result, row), align=4)
