"""Squared Euclidean distances from points to centres, at the speed of a matrix product.

Centres are laid out as *lanes*: blocks of `WIDTH` centres, feature by feature, so that one vector
instruction serves a whole block. Each distance is the same chain of fused multiply-adds whatever
the batch and the processor, so it is the same to the last bit.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from firstsight.numeric.kernel import Floats, Indices, Points, inlined, kernel

Bits = NDArray[np.int32]  # Those of floats.

WIDTH = 32
_MOST = np.int32(np.iinfo(np.int32).max)
_TILE = 32  # Points that meet a block of centres while it is in the cache.


def _block_instruction(points: int, products: bool = False) -> Any:
    """Make `f(X, i, lanes, block, out, at)`: the distances from points `i…` to one block.

    They, or the dot `products` instead, land in rows `at…` of `out`. Left to itself, the compiler
    keeps such sums in memory and runs at half the speed, so the loop is spelled out in its own
    language.
    """

    def generate(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        X, lanes, out = (
            context.make_array(signature.args[n])(context, code, arguments[n]) for n in (0, 2, 4)
        )
        first, block, at = arguments[1], arguments[3], arguments[5]
        # The sums must fit the registers. Without AVX-512, that takes half a block at a time.
        is_roomy = points == 1 or "+avx512f" in context.codegen().magic_tuple()[2]
        width = WIDTH if is_roomy else WIDTH // 2
        vector = ir.VectorType(ir.FloatType(), width)
        everywhere = ir.VectorType(ir.IntType(32), width)(None)
        fma = cgutils.get_or_insert_function(
            code.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fma.v{width}f32"
        )

        def row(array: Any, index: Any, step: int = 0) -> Any:
            length = code.extract_value(array.shape, 1)
            return code.gep(array.data, [code.mul(code.add(index, index.type(step)), length)])

        def vector_at(pointer: Any, index: Any, lane: int) -> Any:
            offset = code.add(code.mul(index, index.type(WIDTH)), index.type(lane))
            return code.bitcast(code.gep(pointer, [offset]), vector.as_pointer())

        features = code.extract_value(X.shape, 1)
        for lane in range(0, WIDTH, width):
            sums = [cgutils.alloca_once_value(code, vector(None)) for _ in range(points)]
            with cgutils.for_range(code, features) as feature:
                line = code.add(code.mul(block, features), feature.index)
                column = code.load(vector_at(lanes.data, line, lane), align=4)
                for step, total in enumerate(sums):
                    value = code.load(code.gep(row(X, first, step), [feature.index]))
                    value = code.insert_element(vector(None), value, ir.IntType(32)(0))
                    value = code.shuffle_vector(value, value, everywhere)
                    factors = [column, value] if products else [code.fsub(column, value)] * 2
                    code.store(code.call(fma, [*factors, code.load(total)]), total)
            for step, total in enumerate(sums):
                code.store(code.load(total), vector_at(row(out, at, step), block, lane), align=4)

    def typed(_: Any, X: Any, i: Any, lanes: Any, block: Any, out: Any, at: Any) -> Any:
        if all(array.layout == "C" and array.dtype == numba.float32 for array in (X, lanes, out)):
            return numba.void(X, numba.intp, lanes, numba.intp, out, numba.intp), generate
        return None

    return intrinsic(typed)


_one_point = _block_instruction(1)
_four_points = _block_instruction(4)
_products = _block_instruction(1, products=True)


@inlined
def blocks_for(size: int) -> int:
    return (size + WIDTH - 1) // WIDTH


@inlined
def place(lanes: Points, index: int, centre: Floats | Points) -> None:
    """Write one centre into its lane."""
    for feature in range(len(centre)):
        lanes[index // WIDTH, feature, index % WIDTH] = centre[feature]


@kernel
def to_lanes(centres: Floats | Points) -> Points:
    lanes = np.zeros((blocks_for(len(centres)), centres.shape[1], WIDTH), np.float32)
    for index in range(len(centres)):
        place(lanes, index, centres[index])
    return lanes


@inlined
def scratch(lanes: Points, points: int = 1) -> Points:
    """Room for the distances from `points` points to every lane."""
    return np.empty((points, len(lanes) * WIDTH), np.float32)


@inlined
def measure_one(X: Points, i: int, lanes: Points, size: int, out: Points) -> None:
    """Fill `out[0, :size]` with the squared distances from `X[i]` to the first `size` centres."""
    for block in range(blocks_for(size)):
        _one_point(X, i, lanes, block, out, 0)


@kernel
def measure_many(X: Points, start: int, stop: int, lanes: Points, size: int, out: Points) -> None:
    """Fill `out[:stop - start, :size]` likewise, for `X[start:stop]`."""
    rest = stop - (stop - start) % 4
    for block in range(blocks_for(size)):
        for i in range(start, rest, 4):
            _four_points(X, i, lanes, block, out, i - start)
        for i in range(rest, stop):
            _one_point(X, i, lanes, block, out, i - start)


@kernel
def multiply(X: Points, lanes: Points) -> Points:
    """The dot product of every point with every lane."""
    out = scratch(lanes, len(X))
    for i in range(len(X)):
        for block in range(len(lanes)):
            _products(X, i, lanes, block, out, i)
    return out


@inlined
def smallest(bits: Bits, row: int, size: int) -> int:
    """The first index of the least of `bits[row, :size]`, which is `distances.view(np.int32)`.

    Floats that are not negative sort as their bits do, and a minimum of integers vectorises.
    """
    least = first = _MOST
    for index in range(size):
        least = min(least, bits[row, index])
    for index in range(size):
        first = min(first, np.int32(index) if bits[row, index] == least else _MOST)
    return int(first)


@kernel
def nearest(X: Points, lanes: Points, size: int) -> tuple[Indices, Points]:
    """Each point's nearest centre and squared distance: -1 and infinity if there is none."""
    which, squared = np.empty(len(X), np.int64), np.empty(len(X), np.float32)
    for i in range(len(X)):
        which[i], squared[i] = -1, np.inf
    if size:
        out = scratch(lanes, min(_TILE, len(X)))
        bits = out.view(np.int32)
        for start in range(0, len(X), _TILE):
            stop = min(start + _TILE, len(X))
            measure_many(X, start, stop, lanes, size, out)
            for i in range(start, stop):
                which[i] = smallest(bits, i - start, size)
                squared[i] = out[i - start, which[i]]
    return which, squared


@kernel
def pairwise(X: Points, lanes: Points, size: int) -> Points:
    """The squared distance from every point to every centre."""
    out = scratch(lanes, len(X))
    for start in range(0, len(X), _TILE):
        measure_many(X, start, min(start + _TILE, len(X)), lanes, size, out[start:])
    return out[:, :size]
