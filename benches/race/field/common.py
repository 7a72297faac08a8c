"""What several of the field's kernels share."""

import math

import cuda.tile as ct
from tilings import Tile

RELAXED = ct.MemoryOrder.RELAXED
f32, i32 = ct.float32, ct.int32
LOG2E = math.log2(math.e)


def span(index: int, size: int) -> Tile:
    return index * size + ct.arange(size, dtype=i32)


def softmax_start(rows: int, columns: int) -> tuple[Tile, Tile, Tile]:
    return ct.full((rows, 1), -math.inf, f32), ct.zeros((rows, 1), f32), ct.zeros((rows, columns), f32)


def softmax_step(top: Tile, total: Tile, acc: Tile, s: Tile, values: Tile) -> tuple[Tile, Tile, Tile]:
    """One step of online softmax, on scores in base 2."""
    new_top = ct.maximum(top, ct.max(s, 1, keepdims=True))
    p, fade = ct.exp2(s - new_top, flush_to_zero=True), ct.exp2(top - new_top, flush_to_zero=True)
    return new_top, total * fade + ct.sum(p, 1, keepdims=True), ct.mma(p.astype(values.dtype), values, acc * fade)
