"""Prefill: each kernel, and then its workload."""

import math

import cuda.tile as ct
from ml_dtypes import bfloat16 as bf16
from ml_dtypes import float8_e4m3fn as fp8
from numpy import empty
from tilings import TWO, WIDE, ZERO, Array, Int, Tilings, tiling, workload

from field.common import LOG2E, f32, softmax_start, softmax_step, span


def causal_rows(
    q: Array, k: Array, v: Array, out: Array, i: int, head: int, kv_head: int, TM: int, TN: int, D: int
) -> None:
    """Block `i` of one head of one sequence. Axes are (position, head, channel)."""
    query = ct.load(q, (i, head, 0), (TM, 1, D), padding_mode=ZERO).reshape((TM, D))
    top, total, acc = softmax_start(TM, D)
    for j in range(ct.cdiv(min((i + 1) * TM, k.shape[0]), TN)):
        keys = ct.load(k, (j, kv_head, 0), (TN, 1, D), padding_mode=ZERO).reshape((TN, D))
        s = ct.mma(query, ct.transpose(keys), ct.zeros((TM, TN), f32)) * (LOG2E * D**-0.5)
        if (j + 1) * TN > i * TM:
            s = ct.where(span(i, TM)[:, None] >= span(j, TN)[None, :], s, -math.inf)
        values = ct.load(v, (j, kv_head, 0), (TN, 1, D), padding_mode=ZERO).reshape((TN, D))
        top, total, acc = softmax_step(top, total, acc, s, values)
    ct.store(out, (i, head, 0), (acc * (1.0 / total)).astype(out.dtype).reshape((TM, 1, D)))


@ct.kernel
def packed_attention(
    q: Array, k: Array, v: Array, starts: Array, out: Array, D: Int, GROUP: Int, TM: Int, TN: Int
) -> None:
    i, head, sequence = ct.bid(0), ct.bid(1), ct.bid(2)
    start, stop = ct.load(starts, (sequence,), ()), ct.load(starts, (sequence + 1,), ())
    if i * TM < stop - start:
        causal_rows(
            q.slice(0, start, stop),
            k.slice(0, start, stop),
            v.slice(0, start, stop),
            out.slice(0, start, stop),
            i,
            head,
            head // GROUP,
            TM,
            TN,
            D,
        )


@workload
def varlen_causal(tokens: int = 16384, sequences: int = 10, heads: int = 32) -> Tilings:
    """Llama 3 8B's prefill of packed prompts, none longer than twice the mean."""
    args = dict(
        q=empty((tokens, heads, 128), bf16),
        k=empty((tokens, heads // 4, 128), bf16),
        v=empty((tokens, heads // 4, 128), bf16),
        starts=empty(sequences + 1, "i4"),
        out=empty((tokens, heads, 128), bf16),
        D=128,
        GROUP=4,
    )
    for tm, tn, hints in (64, 64, TWO), (128, 64, {}), (128, 128, WIDE):
        grid = (math.ceil(2 * tokens / sequences / tm), heads, sequences)
        yield tiling(packed_attention, grid, args, hints, TM=tm, TN=tn)


@ct.kernel
def long_first_attention(q: Array, k: Array, v: Array, out: Array, D: Int, GROUP: Int, TM: Int, TN: Int) -> None:
    head = ct.bid(0)
    causal_rows(q, k, v, out, ct.num_blocks(1) - 1 - ct.bid(1), head, head // GROUP, TM, TN, D)


@workload
def attention_d256(tokens: int = 8192, heads: int = 16) -> Tilings:
    """A global layer of Gemma 3 12B, for one prompt."""
    args = dict(
        q=empty((tokens, heads, 256), bf16),
        k=empty((tokens, heads // 2, 256), bf16),
        v=empty((tokens, heads // 2, 256), bf16),
        out=empty((tokens, heads, 256), bf16),
        D=256,
        GROUP=2,
    )
    for tm, tn, hints in (64, 64, {}), (128, 32, WIDE), (128, 64, WIDE):
        yield tiling(long_first_attention, (heads, tokens // tm), args, hints, TM=tm, TN=tn)


@ct.kernel
def fp8_attention(q: Array, k: Array, v: Array, scales: Array, out: Array, D: Int, TM: Int, TN: Int) -> None:
    i, head = ct.bid(0), ct.bid(1)
    query = ct.load(q, (head, i, 0), (1, TM, D)).reshape((TM, D))
    scale = ct.load(scales, (0, head), ()) * ct.load(scales, (1, head), ()) * (LOG2E * D**-0.5)
    top, total, acc = softmax_start(TM, D)
    for j in range(ct.cdiv(k.shape[1], TN)):
        keys = ct.load(k, (head, j, 0), (1, TN, D)).reshape((TN, D))
        s = ct.mma(query, ct.transpose(keys), ct.zeros((TM, TN), f32), use_fast_acc=True) * scale
        new_top = ct.maximum(top, ct.max(s, 1, keepdims=True))
        p = ct.exp2(s - (new_top - 8), flush_to_zero=True)  # up to 256, to use the range of fp8
        fade = ct.exp2(top - new_top, flush_to_zero=True)
        top, total = new_top, total * fade + ct.sum(p, 1, keepdims=True)
        values = ct.load(v, (head, j, 0), (1, TN, D)).reshape((TN, D))
        acc = ct.mma(p.astype(v.dtype), values, acc * fade, use_fast_acc=True)
    y = acc * (ct.load(scales, (2, head), ()) / total)
    ct.store(out, (head, i, 0), y.astype(out.dtype).reshape((1, TM, D)))


@workload
def attention_fp8(tokens: int = 4608, heads: int = 24) -> Tilings:
    """FLUX.1's joint attention, with a scale for each head of q, k and v."""
    shape = (heads, tokens, 128)
    args = dict(
        q=empty(shape, fp8),
        k=empty(shape, fp8),
        v=empty(shape, fp8),
        scales=empty((3, heads), "f4"),
        out=empty(shape, bf16),
        D=128,
    )
    for tm, tn, hints in (64, 128, TWO), (128, 64, {}), (128, 128, WIDE):
        yield tiling(fp8_attention, (tokens // tm, heads), args, hints, TM=tm, TN=tn)


@ct.kernel
def retention(q: Array, k: Array, v: Array, rates: Array, out: Array, D: Int, C: Int, TV: Int) -> None:
    part, head = ct.bid(0), ct.bid(1)
    rate, t = ct.load(rates, (head,), ()), span(0, C).astype(f32)
    gap = t[:, None] - t[None, :]
    within = ct.where(gap >= 0, ct.exp(-rate * gap), 0.0)
    since_start, until_end = ct.exp(-rate * (t + 1))[:, None], ct.exp(-rate * (C - 1 - t))[:, None]
    state = ct.zeros((D, TV), f32)
    for c in range(ct.cdiv(q.shape[1], C)):
        query = ct.load(q, (head, c, 0), (1, C, D)).reshape((C, D))
        keys = ct.load(k, (head, c, 0), (1, C, D)).reshape((C, D))
        values = ct.load(v, (head, c, part), (1, C, TV)).reshape((C, TV))
        s = ct.mma(query, ct.transpose(keys), ct.zeros((C, C), f32)) * within
        y = ct.mma(query, state.astype(q.dtype), ct.zeros((C, TV), f32)) * since_start
        y = ct.mma(s.astype(v.dtype), values, y)
        ct.store(out, (head, c, part), y.astype(out.dtype).reshape((1, C, TV)))
        state = ct.mma(ct.transpose(keys), (values * until_end).astype(v.dtype), state * ct.exp(-rate * C))


@workload
def linear_attention(heads: int = 2 * 64, tokens: int = 4096) -> Tilings:
    """Chunked linear attention with a decay for each head, as in MiniMax-01."""
    args = {name: empty((heads, tokens, 128), bf16) for name in ("q", "k", "v", "out")} | dict(
        rates=empty(heads, "f4"), D=128
    )
    for c, tv, hints in (64, 64, TWO), (64, 128, {}), (128, 128, WIDE):
        yield tiling(retention, (128 // tv, heads), args, hints, C=c, TV=tv)
