"""The workloads that tegula's cost model was tuned on, in cuTile Python, each in several tilings."""

import math
from collections.abc import Iterator

import cuda.tile as ct
import numpy as np
from case import MULTIPROCESSORS, ZERO, Array, Bool, Case, Int, Tile
from ml_dtypes import bfloat16, float8_e4m3fn
from numpy import empty


@ct.kernel
def vector_add(a: Array, b: Array, out: Array, T: Int) -> None:
    i = ct.bid(0)
    ct.store(out, (i,), ct.load(a, (i,), (T,)) + ct.load(b, (i,), (T,)))


@ct.kernel
def transpose(x: Array, out: Array, TM: Int, TN: Int) -> None:
    i, j = ct.bid(0), ct.bid(1)
    ct.store(out, (j, i), ct.transpose(ct.load(x, (i, j), (TM, TN))))


@ct.kernel
def softmax(x: Array, out: Array, TM: Int, TN: Int, TMA: Bool) -> None:
    at = (ct.bid(0), 0)
    row = ct.load(x, at, (TM, TN), padding_mode=ct.PaddingMode.NEG_INF, allow_tma=TMA).astype(ct.float32)
    e = ct.exp(row - ct.max(row, axis=1, keepdims=True))
    ct.store(out, at, (e * (1.0 / ct.sum(e, axis=1, keepdims=True))).astype(out.dtype), allow_tma=TMA)


@ct.kernel
def layer_norm(x: Array, w: Array, b: Array, out: Array, TN: Int, TMA: Bool) -> None:
    i, n, steps = ct.bid(0), x.shape[1], ct.num_tiles(x, 1, (1, TN))
    total, squares = ct.zeros((1, TN), ct.float32), ct.zeros((1, TN), ct.float32)
    for j in range(steps):
        t = ct.load(x, (i, j), (1, TN), padding_mode=ZERO, allow_tma=TMA).astype(ct.float32)
        total, squares = total + t, squares + t * t
    mean = ct.sum(total) / n
    rstd = ct.rsqrt(ct.sum(squares) / n - mean * mean + 1e-5)
    for j in range(steps):
        t = ct.load(x, (i, j), (1, TN), allow_tma=TMA).astype(ct.float32)
        y = (t - mean) * rstd * ct.load(w, (j,), (TN,), allow_tma=TMA) + ct.load(b, (j,), (TN,), allow_tma=TMA)
        ct.store(out, (i, j), y.astype(out.dtype), allow_tma=TMA)


@ct.kernel
def swiglu(gate: Array, up: Array, out: Array, T: Int) -> None:
    at = ct.bid(0) * T + ct.arange(T, dtype=ct.int32)
    g = ct.gather(gate, at).astype(ct.float32)
    silu = ct.truediv(g, 1.0 + ct.exp(-g), rounding_mode=ct.RoundingMode.APPROX, flush_to_zero=True)
    ct.scatter(out, at, (silu * ct.gather(up, at)).astype(out.dtype))


@ct.kernel
def embedding(table: Array, ids: Array, out: Array, TM: Int, TN: Int) -> None:
    i, j = ct.bid(0), ct.bid(1)
    columns = j * TN + ct.arange(TN, dtype=ct.int32)
    rows = ct.load(ids, (i,), (TM,), padding_mode=ZERO)
    ct.store(out, (i, j), ct.gather(table, (rows[:, None], columns[None, :])))


@ct.kernel
def cumsum(x: Array, out: Array, TM: Int, TN: Int) -> None:
    ct.store(out, (ct.bid(0), 0), ct.cumsum(ct.load(x, (ct.bid(0), 0), (TM, TN), padding_mode=ZERO), axis=1))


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


@ct.kernel
def persistent_matmul(a: Array, b: Array, out: Array, TM: Int, TN: Int, TK: Int, NT: Bool) -> None:
    rows, columns = ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN)
    for tile in range(ct.bid(0), rows * columns, ct.num_blocks(0)):
        i, j = grouped(tile, rows, columns)
        ct.store(out, (i, j), product(a, b, i, j, TM, TN, TK, NT).astype(out.dtype))


@ct.kernel
def linear_gelu(a: Array, b: Array, bias: Array, out: Array, TM: Int, TN: Int, TK: Int) -> None:
    i, j = grouped(ct.bid(0), ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN))
    y = product(a, b, i, j, TM, TN, TK, True) + ct.load(bias, (j,), (TN,))[None, :]
    t = ct.tanh(0.7978845608 * (y + 0.044715 * y * y * y), rounding_mode=ct.RoundingMode.APPROX)
    ct.store(out, (i, j), (0.5 * y * (1.0 + t)).astype(out.dtype))


@ct.kernel
def batched_matmul(a: Array, b: Array, out: Array, TM: Int, TN: Int, TK: Int) -> None:
    i, j, batch = ct.bid(0), ct.bid(1), ct.bid(2)
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 2, (1, TM, TK))):
        left = ct.load(a, (batch, i, k), (1, TM, TK), padding_mode=ZERO).reshape((TM, TK))
        right = ct.load(b, (batch, k, j), (1, TK, TN), padding_mode=ZERO).reshape((TK, TN))
        acc = ct.mma(left, right, acc)
    ct.store(out, (batch, i, j), acc.astype(out.dtype).reshape((1, TM, TN)))


@ct.kernel
def attention(q: Array, k: Array, v: Array, out: Array, scale: float, TM: Int, TN: Int, D: Int, CAUSAL: Bool) -> None:
    i, head, batch = ct.bid(0), ct.bid(1), ct.bid(2)
    query = ct.load(q, (batch, head, i, 0), (1, 1, TM, D)).reshape((TM, D))
    peak, total = ct.full((TM, 1), -math.inf, ct.float32), ct.zeros((TM, 1), ct.float32)
    acc = ct.zeros((TM, D), ct.float32)
    rows = (i * TM + ct.arange(TM, dtype=ct.int32))[:, None]
    for j in range(ct.cdiv((i + 1) * TM if CAUSAL else k.shape[2], TN)):
        keys = ct.load(k, (batch, head, 0, j), (1, 1, D, TN), order=(0, 1, 3, 2)).reshape((D, TN))
        s = ct.mma(query, keys, ct.zeros((TM, TN), ct.float32))
        if CAUSAL and j >= i * TM // TN:
            s = ct.where(rows >= (j * TN + ct.arange(TN, dtype=ct.int32))[None, :], s, -math.inf)
        new_peak = ct.maximum(peak, ct.max(s, axis=1, keepdims=True) * scale)
        p = ct.exp2(s * scale - new_peak, flush_to_zero=True)
        shrink = ct.exp2(peak - new_peak, flush_to_zero=True)
        total, peak = total * shrink + ct.sum(p, axis=1, keepdims=True), new_peak
        values = ct.load(v, (batch, head, j, 0), (1, 1, TN, D)).reshape((TN, D))
        acc = ct.mma(p.astype(q.dtype), values, acc * shrink)
    acc = ct.truediv(acc, total, rounding_mode=ct.RoundingMode.APPROX, flush_to_zero=True)
    ct.store(out, (batch, head, i, 0), acc.astype(out.dtype).reshape((1, 1, TM, D)))


def memory_bound() -> Iterator[Case]:
    n = 1 << 27
    for t in (1024, 4096):
        sums = dict(a=empty(n, "f4"), b=empty(n, "f4"), out=empty(n, "f4"), T=t)
        yield Case("vector_add_f32", f"{t}", vector_add, (n // t,), sums)
        gated = dict(gate=empty(n, bfloat16), up=empty(n, bfloat16), out=empty(n, bfloat16), T=t)
        yield Case("swiglu_bf16", f"{t}", swiglu, (n // t,), gated)
    rows, row = empty((32768, 4096), bfloat16), empty(4096, bfloat16)
    for tma, hints in [(True, {}), (False, {}), (False, {"occupancy": 8})]:
        suffix = "" if tma else "_no_tma"
        for t in (1024, 4096):
            args = dict(x=rows, w=row, b=row, out=rows, TN=t, TMA=tma)
            yield Case("layer_norm_bf16", f"{t}{suffix}", layer_norm, (32768,), args, hints=hints)
        args = dict(x=rows, out=rows, TM=1, TN=4096, TMA=tma)
        yield Case("softmax_bf16", f"1x4096{suffix}", softmax, (32768,), args, hints=hints)
    square, wide = empty((16384, 16384), "f2"), empty((32768, 2048), "f4")
    for t in (64, 128):
        yield Case("transpose_f16", f"{t}x{t}", transpose, (16384 // t,) * 2, dict(x=square, out=square, TM=t, TN=t))
    for m in (1, 2):
        yield Case("cumsum_f32", f"{m}x2048", cumsum, (32768 // m,), dict(x=wide, out=wide, TM=m, TN=2048))
    for m, t in ((1, 1024), (8, 512)):
        args = dict(table=empty((131072, 4096), bfloat16), ids=empty(32768, "i4"), out=rows, TM=m, TN=t)
        grid = (32768 // m, 4096 // t)
        yield Case("embedding_bf16", f"{m}x{t}", embedding, grid, args, traffic=2 * rows.nbytes, limits={"ids": 131072})


def matmuls() -> Iterator[Case]:
    wide = {"num_worker_warps": 8}
    for name, (m, n, k), dtype, nt in [
        ("matmul_bf16_nn_4096", (4096, 4096, 4096), bfloat16, False),
        ("matmul_bf16_nt_8192", (8192, 8192, 8192), bfloat16, True),
        ("matmul_f16_ragged", (5000, 3000, 2056), np.float16, False),
        ("matmul_fp8_nt_8192", (8192, 8192, 8192), float8_e4m3fn, True),
        ("matmul_tf32_nt_4096", (4096, 4096, 4096), np.float32, True),
    ]:
        out = empty((m, n), bfloat16 if dtype is float8_e4m3fn else dtype)
        arrays = dict(a=empty((m, k), dtype), b=empty((n, k) if nt else (k, n), dtype), out=out)
        tilings = [(128, 128, {}), (128, 128, {"occupancy": 2}), (128, 256, wide), (256, 256, {"num_ctas": 2, **wide})]
        for tm, tn, hints in tilings:
            args = dict(arrays, TM=tm, TN=tn, TK=128 // np.dtype(dtype).itemsize, NT=nt)
            tiles, blocks = math.ceil(m / tm) * math.ceil(n / tn), MULTIPROCESSORS // hints.get("num_ctas", 1)
            yield Case(name, f"{tm}x{tn}", matmul, (tiles,), args, 2 * m * n * k, hints=hints)
            if tn == 256:
                yield Case(
                    name, f"persistent_{tm}x{tn}", persistent_matmul, (blocks,), args, 2 * m * n * k, hints=hints
                )
    for tk in (128, 256):
        arrays = dict(a=empty((16, 8192), bfloat16), b=empty((16384, 8192), bfloat16), out=empty((16, 16384), bfloat16))
        yield Case("matmul_bf16_skinny", f"16x64x{tk}", matmul, (256,), dict(arrays, TM=16, TN=64, TK=tk, NT=True))
    factor, cube = empty((8192, 2048), bfloat16), empty((64, 1024, 1024), "f2")
    for tn, hints in [(128, {}), (128, {"occupancy": 2}), (256, wide)]:
        args = dict(
            a=factor, b=factor, bias=empty(8192, bfloat16), out=empty((8192, 8192), bfloat16), TM=128, TN=tn, TK=64
        )
        yield Case(
            "linear_gelu_bf16", f"128x{tn}", linear_gelu, (64 * 8192 // tn,), args, 2 * 8192 * factor.size, hints=hints
        )
        args = dict(a=cube, b=cube, out=cube, TM=128, TN=tn, TK=64)
        yield Case(
            "batched_matmul_f16", f"128x{tn}", batched_matmul, (8, 1024 // tn, 64), args, 2048 * cube.size, hints=hints
        )


def attentions() -> Iterator[Case]:
    two = {"occupancy": 2}
    for name, shape, causal in [
        ("attention_d128", (4, 16, 4096, 128), False),
        ("attention_d128_causal", (2, 16, 8192, 128), True),
        ("attention_d64_causal", (4, 32, 4096, 64), True),
    ]:
        x, scale = empty(shape, bfloat16), math.log2(math.e) / math.sqrt(shape[3])
        for tm, tn, hints in [
            (64, 64, two),
            (64, 128, two),
            (128, 64, {}),
            (128, 64, two),
            (128, 128, {"num_worker_warps": 8}),
        ]:
            args = dict(q=x, k=x, v=x, out=x, scale=scale, TM=tm, TN=tn, D=shape[3], CAUSAL=causal)
            grid, flops = (shape[2] // tm, shape[1], shape[0]), (2 if causal else 4) * x.size * shape[2]
            yield Case(name, f"{tm}x{tn}", attention, grid, args, flops, hints=hints)
    few, many = empty((64, 8, 16, 128), bfloat16), empty((64, 8, 4096, 128), bfloat16)
    for tn in (64, 128):
        args = dict(
            q=few, k=many, v=many, out=few, scale=math.log2(math.e) / math.sqrt(128), TM=16, TN=tn, D=128, CAUSAL=False
        )
        yield Case("attention_decode", f"16x{tn}", attention, (1, 8, 64), args)


def cases() -> Iterator[Case]:
    yield from (*memory_bound(), *matmuls(), *attentions())
