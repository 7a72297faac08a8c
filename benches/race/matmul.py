"""The plain tiled product, which several sets race."""

import cuda.tile as ct
from tilings import ZERO, Array, Bool, Int, Tile


def grouped(tile: int, rows: int, columns: int) -> tuple[int, int]:
    first = tile // (8 * columns) * 8
    height = min(rows - first, 8)
    return first + tile % height, tile % (8 * columns) // height


def product(a: Array, b: Array, i: int, j: int, TM: int, TN: int, TK: int, NT: bool) -> Tile:
    acc = ct.zeros((TM, TN), ct.float32)
    kind = ct.tfloat32 if a.dtype == ct.float32 else a.dtype
    for k in range(ct.num_tiles(a, 1, (TM, TK))):
        left = ct.load(a, (i, k), (TM, TK), padding_mode=ZERO)
        right = ct.load(b, (k, j), (TK, TN), order=(1, 0) if NT else (0, 1), padding_mode=ZERO)
        acc = ct.mma(left.astype(kind), right.astype(kind), acc, use_fast_acc=a.dtype == ct.float8_e4m3fn)
    return acc


@ct.kernel
def matmul(a: Array, b: Array, out: Array, TM: Int, TN: Int, TK: Int, NT: Bool) -> None:
    i, j = grouped(ct.bid(0), ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN))
    ct.store(out, (i, j), product(a, b, i, j, TM, TN, TK, NT).astype(out.dtype))
