"""Decoding: each kernel, and then its workload."""

import math

import cuda.tile as ct
from ml_dtypes import bfloat16 as bf16
from numpy import empty
from tilings import TWO, WIDE, ZERO, Array, Bool, Int, Tilings, tiling, workload

from field.common import LOG2E, f32, i32, softmax_start, softmax_step, span


@ct.kernel
def gemv(x: Array, w: Array, residual: Array, out: Array, TN: Int, TK: Int) -> None:
    j, acc = ct.bid(0), ct.zeros((TN, TK), f32)
    for k in range(ct.cdiv(w.shape[1], TK)):
        acc += ct.load(w, (j, k), (TN, TK), padding_mode=ZERO).astype(f32) * ct.load(
            x, (0, k), (1, TK), padding_mode=ZERO
        ).astype(f32)
    ct.store(out, (j,), (ct.sum(acc, 1) + ct.load(residual, (j,), (TN,))).astype(out.dtype))


@workload
def gemv_bf16(n: int = 4096, k: int = 4096) -> Tilings:
    """Llama 3 8B's output projection for one token."""
    args = dict(x=empty((1, k), bf16), w=empty((n, k), bf16), residual=empty(n, bf16), out=empty(n, bf16))
    for tn, tk in (4, 1024), (8, 512), (16, 256):
        yield tiling(gemv, (n // tn,), args, {}, TN=tn, TK=tk)


@ct.kernel
def int4_product(x: Array, w: Array, scales: Array, out: Array, M: Int, TN: Int) -> None:
    j, acc = ct.bid(0), ct.zeros((TN, M), f32)
    for group in range(scales.shape[0]):
        packed = ct.load(w, (j, group), (TN, 64))[:, :, None]
        levels = ct.cat((packed & 15, packed >> 4), 2).reshape((TN, 128))
        weights = (levels.astype(x.dtype) - 8) * ct.load(scales, (group, j), (1, TN)).reshape((TN, 1))
        acc = ct.mma(weights, ct.load(x, (group, 0), (128, M), order=(1, 0), padding_mode=ZERO), acc)
    ct.store(out, (0, j), ct.transpose(acc).astype(out.dtype))


@workload
def skinny_w4a16(m: int = 16, n: int = 14336, k: int = 4096) -> Tilings:
    """Llama 3 8B's up projection for 16 tokens: two weights a byte, and a scale for each 128."""
    args = dict(
        x=empty((m, k), bf16),
        w=empty((n, k // 2), "u1"),
        scales=empty((k // 128, n), bf16),
        out=empty((m, n), bf16),
        M=m,
    )
    for tn, hints in (32, {"occupancy": 4}), (64, TWO), (128, {}):
        yield tiling(int4_product, (n // tn,), args, hints, TN=tn)


@ct.kernel
def add_and_normalise(x: Array, residual: Array, w: Array, summed: Array, out: Array, TN: Int, TMA: Bool) -> None:
    at = (ct.bid(0), 0)
    h = ct.load(x, at, (1, TN), padding_mode=ZERO, allow_tma=TMA).astype(f32) + ct.load(
        residual, at, (1, TN), padding_mode=ZERO, allow_tma=TMA
    ).astype(f32)
    ct.store(summed, at, h.astype(summed.dtype), allow_tma=TMA)
    y = h * ct.rsqrt(ct.sum(h * h) / x.shape[1] + 1e-6) * ct.load(w, (0,), (TN,), padding_mode=ZERO, allow_tma=TMA)
    ct.store(out, at, y.astype(out.dtype), allow_tma=TMA)


@workload
def add_rms_norm(m: int = 8, n: int = 5120) -> Tilings:
    """Between the layers of Qwen3 32B, for 8 tokens."""
    args = {name: empty((m, n), bf16) for name in ("x", "residual", "summed", "out")} | dict(w=empty(n, bf16))
    for tma, hints in (True, {}), (False, {}), (False, WIDE):
        yield tiling(add_and_normalise, (m,), args, hints, TN=8192, TMA=tma)


@ct.kernel
def merge_splits(parts: Array, lse: Array, out: Array, S: Int, TH: Int, TD: Int) -> None:
    i, j = ct.bid(0), ct.bid(1)
    logs = ct.load(lse, (i, 0), (TH, S), padding_mode=ct.PaddingMode.NEG_INF)
    weights = ct.exp(logs - ct.max(logs, 1, keepdims=True))
    merged = ct.sum(ct.load(parts, (i, 0, j), (TH, S, TD), padding_mode=ZERO) * weights[:, :, None], 1)
    ct.store(out, (i, j), (merged / ct.sum(weights, 1, keepdims=True)).astype(out.dtype))


@workload
def split_kv_combine(heads: int = 4 * 32, splits: int = 32, d: int = 128) -> Tilings:
    """The second step of split-KV decoding, for 4 sequences of 32 heads."""
    args = dict(
        parts=empty((heads, splits, d), "f4"), lse=empty((heads, splits), "f4"), out=empty((heads, d), bf16), S=splits
    )
    for th, td in (1, 32), (1, 128), (2, 128):
        yield tiling(merge_splits, (heads // th, d // td), args, {}, TH=th, TD=td)


@ct.kernel
def chunk_top_k(logits: Array, values: Array, tokens: Array, K: Int, CHUNK: Int, TM: Int) -> None:
    i, j = ct.bid(0), ct.bid(1)
    x = ct.load(logits, (i, j), (TM, CHUNK), padding_mode=ct.PaddingMode.NEG_INF)
    best, places = ct.zeros((TM, K), f32), ct.zeros((TM, K), i32)
    for rank in range(K):
        place, slot = ct.argmax(x, 1, keepdims=True), span(0, K)[None, :] == rank
        best, places = ct.where(slot, ct.max(x, 1, keepdims=True), best), ct.where(slot, place, places)
        x = ct.where(span(0, CHUNK)[None, :] == place, -math.inf, x)
    ct.store(values, (i, j), best)
    ct.store(tokens, (i, j), places + j * CHUNK)


@workload
def top_k_vocabulary(m: int = 16, chunks: int = 74) -> Tilings:
    """The first step of sampling from GLM-4's 151,552 logits: the 8 best of each 2,048."""
    args = dict(
        logits=empty((m, chunks * 2048), "f4"),
        values=empty((m, chunks * 8), "f4"),
        tokens=empty((m, chunks * 8), "i4"),
        K=8,
        CHUNK=2048,
    )
    for tm, hints in (1, {}), (1, {"occupancy": 8}), (4, {}):
        yield tiling(chunk_top_k, (m // tm, chunks), args, hints, TM=tm)


@ct.kernel
def paged_attention(
    q: Array, k: Array, v: Array, table: Array, lengths: Array, out: Array, D: Int, PAGE: Int, TN: Int
) -> None:
    head, sequence = ct.bid(0), ct.bid(1)
    query = ct.load(q, (sequence, head, 0, 0), (1, 1, 16, D), padding_mode=ZERO).reshape((16, D))
    length = ct.load(lengths, (sequence,), ())
    top, total, acc = softmax_start(16, D)
    for j in range(ct.cdiv(length, TN)):
        positions = span(j, TN)
        if TN == PAGE:
            at = (ct.load(table, (sequence, j), ()), 0, head, 0)
            keys = ct.load(k, at, (1, TN, 1, D)).reshape((TN, D))
            values = ct.load(v, at, (1, TN, 1, D)).reshape((TN, D))
        else:
            pages = ct.gather(table, (sequence, positions // PAGE))
            at = (pages[:, None], (positions % PAGE)[:, None], head, span(0, D)[None, :])
            keys, values = ct.gather(k, at), ct.gather(v, at)
        s = ct.mma(query, ct.transpose(keys), ct.zeros((16, TN), f32)) * (LOG2E * D**-0.5)
        top, total, acc = softmax_step(top, total, acc, ct.where(positions[None, :] < length, s, -math.inf), values)
    ct.store(out, (sequence, head, 0, 0), (acc / total).astype(out.dtype).reshape((1, 1, 16, D)))


@workload
def paged_gqa_decode(batch: int = 32, heads: int = 8, longest: int = 1024) -> Tilings:
    """Llama 3 8B: four query heads for each KV head, pages of 16 tokens, contexts of uneven length."""
    query, cache = (batch, heads, 4, 128), (batch * longest // 16, 16, heads, 128)
    args = dict(
        q=empty(query, bf16),
        k=empty(cache, bf16),
        v=empty(cache, bf16),
        table=empty((batch, longest // 16), "i4"),
        lengths=empty(batch, "i4"),
        out=empty(query, bf16),
        D=128,
        PAGE=16,
    )
    for tn in 16, 64, 128:
        yield tiling(paged_attention, (heads, batch), args, TWO, TN=tn)
