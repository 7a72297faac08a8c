"""Workloads on which a compiler is likely to fall far short: odd types, tiny launches, huge tiles."""

import math

import cuda.tile as ct
from matmul import grouped, matmul
from ml_dtypes import bfloat16, float8_e4m3fn
from numpy import empty
from tilings import TWO, WIDE, ZERO, Array, Int, Tilings, tiling, workload, workloads

PRODUCT_HINTS = [(128, TWO), (256, WIDE)]


@ct.kernel
def block_scaled_matmul(a: Array, b: Array, a_scales: Array, b_scales: Array, out: Array, TM: Int, TN: Int) -> None:
    i, j = grouped(ct.bid(0), ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN))
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TM, 128))):
        left, right = ct.load(a, (i, k), (TM, 128)), ct.load(b, (k, j), (128, TN), order=(1, 0))
        scale = ct.load(a_scales, (k, i), (1, TM)).reshape((TM, 1)) * ct.load(b_scales, (j, k), (1, 1))
        acc = acc + ct.mma(left, right, ct.zeros((TM, TN), ct.float32)) * scale
    ct.store(out, (i, j), acc.astype(out.dtype))


@workload
def block_scaled_fp8(n: int = 4096) -> Tilings:
    factor, blocks = empty((n, n), float8_e4m3fn), n // 128
    args = dict(
        a=factor,
        b=factor,
        a_scales=empty((blocks, n), "f4"),
        b_scales=empty((blocks, blocks), "f4"),
        out=empty((n, n), bfloat16),
    )
    for tm, hints in (128, WIDE), (64, TWO):
        yield tiling(block_scaled_matmul, (n // tm * blocks,), args, hints, TM=tm, TN=128)


@ct.kernel
def exact_matmul(a: Array, b: Array, out: Array, TM: Int, TN: Int, TK: Int) -> None:
    i, j = grouped(ct.bid(0), ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN))
    acc = ct.zeros((TM, TN), out.dtype)
    for k in range(ct.num_tiles(a, 1, (TM, TK))):
        acc = ct.mma(
            ct.load(a, (i, k), (TM, TK), padding_mode=ZERO), ct.load(b, (k, j), (TK, TN), padding_mode=ZERO), acc
        )
    ct.store(out, (i, j), acc)


@workload
def matmul_i8_nn(n: int = 4096) -> Tilings:
    args = dict(a=empty((n, n), "i1"), b=empty((n, n), "i1"), out=empty((n, n), "i4"), TK=128)
    for tn, hints in PRODUCT_HINTS:
        yield tiling(exact_matmul, (n // 128 * n // tn,), args, hints, TM=128, TN=tn)


@workload
def matmul_f32(n: int = 2048) -> Tilings:
    args = {name: empty((n, n), "f4") for name in ("a", "b", "out")}
    for t in 64, 128:
        yield tiling(exact_matmul, ((n // t) ** 2,), args, {}, TM=t, TN=t, TK=32)


@ct.kernel
def dequantised_matmul(a: Array, b: Array, scales: Array, out: Array, TM: Int, TN: Int, TK: Int) -> None:
    i, j = grouped(ct.bid(0), ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN))
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TM, TK))):
        weights = ct.load(b, (k, j), (TK, TN), padding_mode=ZERO).astype(a.dtype)
        acc = ct.mma(ct.load(a, (i, k), (TM, TK), padding_mode=ZERO), weights, acc)
    ct.store(out, (i, j), (acc * ct.load(scales, (j,), (TN,))[None, :]).astype(out.dtype))


@workload
def matmul_w8a16(n: int = 4096) -> Tilings:
    args = dict(a=empty((n, n), bfloat16), b=empty((n, n), "i1"), scales=empty(n, "f4"), out=empty((n, n), bfloat16))
    for tn, hints in PRODUCT_HINTS:
        yield tiling(dequantised_matmul, (n // 128 * n // tn,), args, hints, TM=128, TN=tn, TK=64)


@ct.kernel
def gated_matmul(a: Array, gate: Array, up: Array, out: Array, TM: Int, TN: Int, TK: Int) -> None:
    i, j = grouped(ct.bid(0), ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN))
    g, u = ct.zeros((TM, TN), ct.float32), ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TM, TK))):
        left = ct.load(a, (i, k), (TM, TK), padding_mode=ZERO)
        g = ct.mma(left, ct.transpose(ct.load(gate, (j, k), (TN, TK), padding_mode=ZERO)), g)
        u = ct.mma(left, ct.transpose(ct.load(up, (j, k), (TN, TK), padding_mode=ZERO)), u)
    ct.store(out, (i, j), (g / (1.0 + ct.exp(-g)) * u).astype(out.dtype))


@workload
def matmul_gated(n: int = 4096) -> Tilings:
    args = {name: empty((n, n), bfloat16) for name in ("a", "gate", "up", "out")}
    for tn, hints in (64, TWO), (128, WIDE):
        yield tiling(gated_matmul, (n // 128 * n // tn,), args, hints, TM=128, TN=tn, TK=64)


@ct.kernel
def split_matmul(a: Array, b: Array, out: Array, TM: Int, TN: Int, TK: Int, STEPS: Int) -> None:
    i, j, part = ct.bid(0), ct.bid(1), ct.bid(2)
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(part * STEPS, (part + 1) * STEPS):
        acc = ct.mma(ct.load(a, (i, k), (TM, TK), order=(1, 0)), ct.load(b, (k, j), (TK, TN)), acc)
    rows, columns = i * TM + ct.arange(TM, dtype=ct.int32), j * TN + ct.arange(TN, dtype=ct.int32)
    ct.atomic_add(out, (rows[:, None], columns[None, :]), acc, memory_order=ct.MemoryOrder.RELAXED)


@workload
def matmul_split_k(n: int = 1024, k: int = 32768, parts: int = 4) -> Tilings:
    args = dict(
        a=empty((k, n), bfloat16), b=empty((k, n), bfloat16), out=empty((n, n), "f4"), TK=64, STEPS=k // 64 // parts
    )
    for tn, hints in PRODUCT_HINTS:
        yield tiling(split_matmul, (n // 128, n // tn, parts), args, hints, TM=128, TN=tn)


@workload
def matmul_f16_odd(n: int = 4001) -> Tilings:
    """Rows are only 2-byte aligned."""
    args = {name: empty((n, n), "f2") for name in ("a", "b", "out")} | dict(TK=64, NT=False)
    for tn, hints in PRODUCT_HINTS:
        yield tiling(matmul, (math.ceil(n / 128) * math.ceil(n / tn),), args, hints, TM=128, TN=tn)


@workloads(
    **{f"small_{m}x{k}x{n}": (m, k, n) for m in (128, 512, 1000) for k, n in ((768, 768), (768, 2304), (3072, 768))},
    **{f"small_{m}x2048x4096": (m, 2048, 4096) for m in (16, 72)},
)
def small_products(m: int, k: int, n: int) -> Tilings:
    """BERT's layers, and batches that do not fill a tile. They take a few microseconds."""
    args = dict(a=empty((m, k), "f2"), b=empty((k, n), "f2"), out=empty((m, n), "f2"), NT=False)
    for tm, tn, tk in (64, 32, 128), (64, 64, 128), (64, 64, 64), (64, 128, 64), (128, 128, 64):
        yield tiling(matmul, (math.ceil(m / tm) * math.ceil(n / tn),), args, {}, TM=tm, TN=tn, TK=tk)


@ct.kernel
def row_softmax(x: Array, out: Array, TN: Int) -> None:
    row = ct.load(x, (ct.bid(0), 0), (1, TN), padding_mode=ct.PaddingMode.NEG_INF).astype(ct.float32)
    e = ct.exp(row - ct.max(row, 1, keepdims=True))
    ct.store(out, (ct.bid(0), 0), (e / ct.sum(e, 1, keepdims=True)).astype(out.dtype))


@workloads(softmax_262144_f32=(512, "f4"), softmax_262144_bf16=(1024, bfloat16))
def long_softmax(m: int, dtype: type, n: int = 262144) -> Tilings:
    """Gemma 3's vocabulary, with one tile for each row."""
    yield tiling(row_softmax, (m,), dict(x=empty((m, n), dtype), out=empty((m, n), dtype)), {}, TN=n)
