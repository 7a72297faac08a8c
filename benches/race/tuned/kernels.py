"""The classic workloads: streams, large products and attention, each in several tilings."""

import math

import cuda.tile as ct
import numpy as np
from matmul import grouped, matmul, product
from ml_dtypes import bfloat16, float8_e4m3fn
from numpy import empty
from tilings import MULTIPROCESSORS, TWO, WIDE, ZERO, Array, Bool, Int, Tilings, tiling, workload, workloads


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


@workload
def vector_add_f32(n: int = 1 << 27) -> Tilings:
    for t in 1024, 4096:
        yield tiling(vector_add, (n // t,), {name: empty(n, "f4") for name in ("a", "b", "out")}, {}, T=t)


@workload
def swiglu_bf16(n: int = 1 << 27) -> Tilings:
    for t in 1024, 4096:
        yield tiling(swiglu, (n // t,), {name: empty(n, bfloat16) for name in ("gate", "up", "out")}, {}, T=t)


ROW_HINTS = [(True, {}), (False, {}), (False, {"occupancy": 8})]


@workload
def layer_norm_bf16(m: int = 32768, n: int = 4096) -> Tilings:
    rows, row = empty((m, n), bfloat16), empty(n, bfloat16)
    for tma, hints in ROW_HINTS:
        for t in 1024, 4096:
            yield tiling(layer_norm, (m,), dict(x=rows, w=row, b=row, out=rows), hints, TN=t, TMA=tma)


@workload
def softmax_bf16(m: int = 32768, n: int = 4096) -> Tilings:
    rows = empty((m, n), bfloat16)
    for tma, hints in ROW_HINTS:
        yield tiling(softmax, (m,), dict(x=rows, out=rows, TM=1), hints, TN=n, TMA=tma)


@workload
def transpose_f16(n: int = 16384) -> Tilings:
    square = empty((n, n), "f2")
    for t in 64, 128:
        yield tiling(transpose, (n // t, n // t), dict(x=square, out=square), {}, TM=t, TN=t)


@workload
def cumsum_f32(m: int = 32768, n: int = 2048) -> Tilings:
    rows = empty((m, n), "f4")
    for tm in 1, 2:
        yield tiling(cumsum, (m // tm,), dict(x=rows, out=rows), {}, TM=tm, TN=n)


@workload
def embedding_bf16(m: int = 32768, n: int = 4096) -> Tilings:
    args = dict(table=empty((131072, n), bfloat16), ids=empty(m, "i4"), out=empty((m, n), bfloat16))
    for tm, tn in (1, 1024), (8, 512):
        yield tiling(embedding, (m // tm, n // tn), args, {}, TM=tm, TN=tn)


@workloads(
    matmul_bf16_nn_4096=(4096, 4096, 4096, bfloat16, False),
    matmul_bf16_nt_8192=(8192, 8192, 8192, bfloat16, True),
    matmul_f16_ragged=(5000, 3000, 2056, np.float16, False),
    matmul_fp8_nt_8192=(8192, 8192, 8192, float8_e4m3fn, True),
    matmul_tf32_nt_4096=(4096, 4096, 4096, np.float32, True),
)
def matmuls(m: int, n: int, k: int, dtype: type, nt: bool) -> Tilings:
    out = empty((m, n), bfloat16 if dtype is float8_e4m3fn else dtype)
    args = dict(a=empty((m, k), dtype), b=empty((n, k) if nt else (k, n), dtype), out=out, NT=nt)
    args["TK"] = 128 // np.dtype(dtype).itemsize
    for tm, tn, hints in (128, 128, {}), (128, 128, TWO), (128, 256, WIDE), (256, 256, {"num_ctas": 2, **WIDE}):
        yield tiling(matmul, (math.ceil(m / tm) * math.ceil(n / tn),), args, hints, TM=tm, TN=tn)
        if tn == 256:
            blocks = MULTIPROCESSORS // hints.get("num_ctas", 1)
            yield tiling(persistent_matmul, (blocks,), args, hints, TM=tm, TN=tn, BLOCKS=blocks)


@workload
def matmul_bf16_skinny(m: int = 16, n: int = 16384, k: int = 8192) -> Tilings:
    args = dict(a=empty((m, k), bfloat16), b=empty((n, k), bfloat16), out=empty((m, n), bfloat16), NT=True)
    for tk in 128, 256:
        yield tiling(matmul, (n // 64,), args, {}, TM=m, TN=64, TK=tk)


PRODUCT_HINTS = [(128, {}), (128, TWO), (256, WIDE)]


@workload
def linear_gelu_bf16(n: int = 8192, k: int = 2048) -> Tilings:
    factor = empty((n, k), bfloat16)
    args = dict(a=factor, b=factor, bias=empty(n, bfloat16), out=empty((n, n), bfloat16), TK=64)
    for tn, hints in PRODUCT_HINTS:
        yield tiling(linear_gelu, (n // 128 * n // tn,), args, hints, TM=128, TN=tn)


@workload
def batched_matmul_f16(batch: int = 64, n: int = 1024) -> Tilings:
    args = {name: empty((batch, n, n), "f2") for name in ("a", "b", "out")}
    for tn, hints in PRODUCT_HINTS:
        yield tiling(batched_matmul, (n // 128, n // tn, batch), args, hints, TM=128, TN=tn, TK=64)


@workloads(
    attention_d128=(4, 16, 4096, 128, False),
    attention_d128_causal=(2, 16, 8192, 128, True),
    attention_d64_causal=(4, 32, 4096, 64, True),
)
def attentions(batch: int, heads: int, tokens: int, d: int, causal: bool) -> Tilings:
    x = empty((batch, heads, tokens, d), bfloat16)
    args = dict(q=x, k=x, v=x, out=x, scale=math.log2(math.e) / math.sqrt(d), D=d, CAUSAL=causal)
    for tm, tn, hints in (64, 64, TWO), (64, 128, TWO), (128, 64, {}), (128, 64, TWO), (128, 128, WIDE):
        yield tiling(attention, (tokens // tm, heads, batch), args, hints, TM=tm, TN=tn)


@workload
def attention_decode(batch: int = 64, heads: int = 8, tokens: int = 4096, d: int = 128) -> Tilings:
    few, many = empty((batch, heads, 16, d), bfloat16), empty((batch, heads, tokens, d), bfloat16)
    args = dict(q=few, k=many, v=many, out=few, scale=math.log2(math.e) / math.sqrt(d), D=d, CAUSAL=False)
    for tn in 64, 128:
        yield tiling(attention, (1, heads, batch), args, {}, TM=16, TN=tn)
