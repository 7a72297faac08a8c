"""Workloads that were written after the cost model was tuned, to see how it does on other shapes and structures."""

import math
from collections.abc import Iterator

import cuda.tile as ct
from case import MULTIPROCESSORS, ZERO, Array, Case, Int
from ml_dtypes import bfloat16, float8_e4m3fn
from numpy import empty
from tuned import grouped, matmul


@ct.kernel
def attention_backward_kv(
    q: Array,
    k: Array,
    v: Array,
    grad: Array,
    lse: Array,
    delta: Array,
    out: Array,
    out_v: Array,
    TN: Int,
    TM: Int,
    D: Int,
) -> None:
    j, head = ct.bid(0), ct.bid(1)
    keys = ct.load(k, (head, j, 0), (1, TN, D)).reshape((TN, D))
    values = ct.load(v, (head, j, 0), (1, TN, D)).reshape((TN, D))
    dk, dv = ct.zeros((TN, D), ct.float32), ct.zeros((TN, D), ct.float32)
    for i in range(ct.cdiv(q.shape[1], TM)):
        queries = ct.load(q, (head, i, 0), (1, TM, D)).reshape((TM, D))
        grads = ct.load(grad, (head, i, 0), (1, TM, D)).reshape((TM, D))
        s = ct.mma(keys, ct.transpose(queries), ct.zeros((TN, TM), ct.float32))
        p = ct.exp2(s * (1.0 / D) - ct.load(lse, (head, i), (1, TM)), flush_to_zero=True)
        dv = ct.mma(p.astype(q.dtype), grads, dv)
        dp = ct.mma(values, ct.transpose(grads), ct.zeros((TN, TM), ct.float32))
        ds = p * (dp - ct.load(delta, (head, i), (1, TM)))
        dk = ct.mma(ds.astype(q.dtype), queries, dk)
    ct.store(out, (head, j, 0), dk.astype(out.dtype).reshape((1, TN, D)))
    ct.store(out_v, (head, j, 0), dv.astype(out.dtype).reshape((1, TN, D)))


@ct.kernel
def expert_matmul(a: Array, b: Array, ids: Array, experts: Array, out: Array, TM: Int, TN: Int, TK: Int) -> None:
    i, j = grouped(ct.bid(0), ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN))
    rows, expert = ct.load(ids, (i,), (TM,)), ct.load(experts, (i,), ())
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(a.shape[1], TK)):
        left = ct.gather(a, (rows[:, None], (k * TK + ct.arange(TK, dtype=ct.int32))[None, :]))
        right = ct.load(b, (expert, k, j), (1, TK, TN), order=(0, 2, 1), padding_mode=ZERO).reshape((TK, TN))
        acc = ct.mma(left, right, acc)
    ct.store(out, (i, j), acc.astype(out.dtype))


@ct.kernel
def gated_matmul(a: Array, gate: Array, up: Array, out: Array, TM: Int, TN: Int, TK: Int) -> None:
    i, j = grouped(ct.bid(0), ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN))
    g, u = ct.zeros((TM, TN), ct.float32), ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TM, TK))):
        left = ct.load(a, (i, k), (TM, TK), padding_mode=ZERO)
        g = ct.mma(left, ct.transpose(ct.load(gate, (j, k), (TN, TK), padding_mode=ZERO)), g)
        u = ct.mma(left, ct.transpose(ct.load(up, (j, k), (TN, TK), padding_mode=ZERO)), u)
    ct.store(out, (i, j), (g / (1.0 + ct.exp(-g)) * u).astype(out.dtype))


@ct.kernel
def dequantised_matmul(a: Array, b: Array, scales: Array, out: Array, TM: Int, TN: Int, TK: Int) -> None:
    i, j = grouped(ct.bid(0), ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN))
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TM, TK))):
        weights = ct.load(b, (k, j), (TK, TN), padding_mode=ZERO).astype(a.dtype)
        acc = ct.mma(ct.load(a, (i, k), (TM, TK), padding_mode=ZERO), weights, acc)
    ct.store(out, (i, j), (acc * ct.load(scales, (j,), (TN,))[None, :]).astype(out.dtype))


@ct.kernel
def block_scaled_matmul(a: Array, b: Array, a_scales: Array, b_scales: Array, out: Array, TM: Int, TN: Int) -> None:
    i, j = grouped(ct.bid(0), ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN))
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.num_tiles(a, 1, (TM, 128))):
        left, right = ct.load(a, (i, k), (TM, 128)), ct.load(b, (k, j), (128, TN), order=(1, 0))
        scale = ct.load(a_scales, (k, i), (1, TM)).reshape((TM, 1)) * ct.load(b_scales, (j, k), (1, 1))
        acc = acc + ct.mma(left, right, ct.zeros((TM, TN), ct.float32)) * scale
    ct.store(out, (i, j), acc.astype(out.dtype))


@ct.kernel
def exact_matmul(a: Array, b: Array, out: Array, TM: Int, TN: Int, TK: Int) -> None:
    i, j = grouped(ct.bid(0), ct.cdiv(out.shape[0], TM), ct.cdiv(out.shape[1], TN))
    acc = ct.zeros((TM, TN), out.dtype)
    for k in range(ct.num_tiles(a, 1, (TM, TK))):
        acc = ct.mma(
            ct.load(a, (i, k), (TM, TK), padding_mode=ZERO), ct.load(b, (k, j), (TK, TN), padding_mode=ZERO), acc
        )
    ct.store(out, (i, j), acc)


@ct.kernel
def split_matmul(a: Array, b: Array, out: Array, TM: Int, TN: Int, TK: Int, STEPS: Int) -> None:
    i, j, part = ct.bid(0), ct.bid(1), ct.bid(2)
    acc = ct.zeros((TM, TN), ct.float32)
    for k in range(part * STEPS, (part + 1) * STEPS):
        acc = ct.mma(ct.load(a, (i, k), (TM, TK), order=(1, 0)), ct.load(b, (k, j), (TK, TN)), acc)
    rows, columns = i * TM + ct.arange(TM, dtype=ct.int32), j * TN + ct.arange(TN, dtype=ct.int32)
    ct.atomic_add(out, (rows[:, None], columns[None, :]), acc, memory_order=ct.MemoryOrder.RELAXED)


@ct.kernel
def persistent_rms_norm(x: Array, w: Array, out: Array, TM: Int, TN: Int) -> None:
    weights = ct.load(w, (0,), (TN,)).astype(ct.float32)
    for i in range(ct.bid(0), ct.cdiv(x.shape[0], TM), ct.num_blocks(0)):
        rows = ct.load(x, (i, 0), (TM, TN), padding_mode=ZERO).astype(ct.float32)
        scale = ct.rsqrt(ct.sum(rows * rows, axis=1, keepdims=True) / TN + 1e-5)
        ct.store(out, (i, 0), (rows * scale * weights[None, :]).astype(out.dtype))


@ct.kernel
def column_sums(x: Array, out: Array, TM: Int, TN: Int) -> None:
    j, sums = ct.bid(0), ct.zeros((TM, TN), ct.float32)
    for i in range(ct.num_tiles(x, 0, (TM, TN))):
        sums = sums + ct.load(x, (i, j), (TM, TN), padding_mode=ZERO).astype(ct.float32)
    ct.store(out, (j,), ct.sum(sums, axis=0))


@ct.kernel
def log_sum_exp(x: Array, out: Array, TN: Int) -> None:
    i, peak, total = ct.bid(0), ct.full((1,), -math.inf, ct.float32), ct.zeros((1,), ct.float32)
    for j in range(ct.num_tiles(x, 1, (1, TN))):
        t = ct.load(x, (i, j), (1, TN), padding_mode=ct.PaddingMode.NEG_INF, allow_tma=False).astype(ct.float32)
        new_peak = ct.maximum(peak, ct.max(t, axis=1))
        total, peak = total * ct.exp(peak - new_peak) + ct.sum(ct.exp(t - new_peak), axis=1), new_peak
    ct.store(out, (i,), peak + ct.log(total))


@ct.kernel
def stencil(x: Array, out: Array, TM: Int, TN: Int) -> None:
    rows = (ct.bid(1) * TM + ct.arange(TM, dtype=ct.int32))[:, None]
    columns = (ct.bid(0) * TN + ct.arange(TN, dtype=ct.int32))[None, :]
    vertical = ct.gather(x, (rows - 1, columns)) + ct.gather(x, (rows + 1, columns))
    horizontal = ct.gather(x, (rows, columns - 1)) + ct.gather(x, (rows, columns + 1))
    ct.store(out, (ct.bid(1), ct.bid(0)), vertical + horizontal - 4.0 * ct.gather(x, (rows, columns)))


def products() -> Iterator[Case]:
    wide, two = {"num_worker_warps": 8}, {"occupancy": 2}
    for d, heads, tilings in [(64, 64, [(128, 64, wide), (64, 64, two)]), (128, 32, [(128, 64, wide), (64, 64, two)])]:
        x, stats = empty((heads, 4096, d), bfloat16), empty((heads, 4096), "f4")
        for tn, tm, hints in tilings:
            args = dict(q=x, k=x, v=x, grad=x, lse=stats, delta=stats, out=x, out_v=x, TN=tn, TM=tm, D=d)
            yield Case(
                f"attention_backward_d{d}",
                f"{tn}x{tm}",
                attention_backward_kv,
                (4096 // tn, heads),
                args,
                8 * x.size * 4096,
                hints=hints,
            )
    n = 4096
    halves, bytes_, cube = empty((n, n), bfloat16), empty((n, n), "i1"), 2 * n**3
    for tn, hints in [(128, two), (256, wide)]:
        grid, tiling, sizes = (n // 128 * n // tn,), f"128x{tn}", dict(TM=128, TN=tn, TK=64)
        args = dict(
            a=empty((4 * n, n), bfloat16),
            b=empty((2, n, n), bfloat16),
            ids=empty(n, "i4"),
            experts=empty(n // 128, "i4"),
            out=halves,
            **sizes,
        )
        yield Case(
            "expert_matmul", tiling, expert_matmul, grid, args, cube, limits={"ids": 4 * n, "experts": 2}, hints=hints
        )
        args = dict(a=halves, b=bytes_, scales=empty(n, "f4"), out=halves, **sizes)
        yield Case("dequantised_matmul", tiling, dequantised_matmul, grid, args, cube, hints=hints)
        args = dict(a=bytes_, b=bytes_, out=empty((n, n), "i4"), TM=128, TN=tn, TK=128)
        yield Case("matmul_i8_nn", tiling, exact_matmul, grid, args, cube, hints=hints)
        args = dict(a=halves, gate=halves, up=halves, out=halves, TM=128, TN=tn // 2, TK=64)
        yield Case("gated_matmul", f"128x{tn // 2}", gated_matmul, (2 * grid[0],), args, 2 * cube, hints=hints)
        tall = empty((32768, 1024), bfloat16)
        args = dict(a=tall, b=tall, out=empty((1024, 1024), "f4"), **sizes, STEPS=128)
        yield Case("split_matmul_tn", tiling, split_matmul, (8, 1024 // tn, 4), args, 2048 * tall.size, hints=hints)
        odd = empty((4001, 4001), "f2")
        yield Case(
            "matmul_f16_odd",
            tiling,
            matmul,
            grid,
            dict(a=odd, b=odd, out=odd, **sizes, NT=False),
            2 * 4001**3,
            hints=hints,
        )
    for tm, hints in [(128, wide), (64, two)]:
        small = empty((n, n), float8_e4m3fn)
        args = dict(
            a=small, b=small, a_scales=empty((32, n), "f4"), b_scales=empty((32, 32), "f4"), out=halves, TM=tm, TN=128
        )
        yield Case("block_scaled_fp8", f"{tm}x128", block_scaled_matmul, (n // tm * 32,), args, cube, hints=hints)
    for t in (64, 128):
        singles = empty((2048, 2048), "f4")
        args = dict(a=singles, b=singles, out=singles, TM=t, TN=t, TK=32)
        yield Case("matmul_f32", f"{t}x{t}", exact_matmul, ((2048 // t) ** 2,), args, 2 * 2048**3)


def streams() -> Iterator[Case]:
    rows = empty((32768, 4096), bfloat16)
    for tm, blocks in [(4, 1), (2, 4)]:
        args = dict(x=rows, w=empty(4096, bfloat16), out=rows, TM=tm, TN=4096)
        yield Case(
            "persistent_rms_norm",
            f"{tm}x4096",
            persistent_rms_norm,
            (blocks * MULTIPROCESSORS,),
            args,
            hints={"occupancy": blocks},
        )
    for tm, tn in [(32, 64), (128, 64)]:
        args = dict(x=empty((8192, 16384), bfloat16), out=empty(16384, "f4"), TM=tm, TN=tn)
        yield Case("column_sums", f"{tm}x{tn}", column_sums, (16384 // tn,), args)
    for tn in (2048, 8192):
        args = dict(x=empty((2048, 128256), bfloat16), out=empty(2048, "f4"), TN=tn)
        yield Case("log_sum_exp", f"{tn}", log_sum_exp, (2048,), args, hints={"occupancy": 4})
    for tm, tn in [(8, 128), (32, 128)]:
        field = empty((8192, 8192), "f4")
        yield Case("stencil", f"{tm}x{tn}", stencil, (8192 // tn, 8192 // tm), dict(x=field, out=field, TM=tm, TN=tn))


def cases() -> Iterator[Case]:
    yield from (*products(), *streams())
