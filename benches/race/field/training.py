"""Training: each kernel, and then its workload."""

import math

import cuda.tile as ct
from ml_dtypes import bfloat16 as bf16
from numpy import empty
from tilings import MULTIPROCESSORS, TWO, WIDE, ZERO, Array, Bool, Int, Tilings, tiling, workload

from field.common import LOG2E, RELAXED, f32, span


@ct.kernel
def causal_gradients(
    q: Array,
    k: Array,
    v: Array,
    do: Array,
    lse: Array,
    delta: Array,
    dq: Array,
    dk: Array,
    dv: Array,
    D: Int,
    TN: Int,
    TM: Int,
) -> None:
    j, head, batch = ct.bid(0), ct.bid(1), ct.bid(2)
    keys = ct.load(k, (batch, head, j, 0), (1, 1, TN, D)).reshape((TN, D))
    values = ct.load(v, (batch, head, j, 0), (1, 1, TN, D)).reshape((TN, D))
    d_keys, d_values = ct.zeros((TN, D), f32), ct.zeros((TN, D), f32)
    for i in range(j * TN // TM, ct.cdiv(q.shape[2], TM)):
        query = ct.load(q, (batch, head, i, 0), (1, 1, TM, D)).reshape((TM, D))
        d_out = ct.load(do, (batch, head, i, 0), (1, 1, TM, D)).reshape((TM, D))
        s = ct.mma(keys, ct.transpose(query), ct.zeros((TN, TM), f32))
        logs = ct.load(lse, (batch, head, i), (1, 1, TM)).reshape((1, TM))
        p = ct.exp2(s * (LOG2E * D**-0.5) - logs * LOG2E, flush_to_zero=True)
        if i * TM < (j + 1) * TN:
            p = ct.where(span(j, TN)[:, None] <= span(i, TM)[None, :], p, 0.0)
        d_values = ct.mma(p.astype(q.dtype), d_out, d_values)
        dp = ct.mma(values, ct.transpose(d_out), ct.zeros((TN, TM), f32))
        ds = (p * (dp - ct.load(delta, (batch, head, i), (1, 1, TM)).reshape((1, TM))) * D**-0.5).astype(q.dtype)
        d_keys = ct.mma(ds, query, d_keys)
        d_query = ct.mma(ct.transpose(ds), keys, ct.zeros((TM, D), f32))
        dq.tiled_view((1, 1, TM, D)).atomic_store_add((batch, head, i, 0), d_query.reshape((1, 1, TM, D)))
    ct.store(dk, (batch, head, j, 0), d_keys.astype(dk.dtype).reshape((1, 1, TN, D)))
    ct.store(dv, (batch, head, j, 0), d_values.astype(dv.dtype).reshape((1, 1, TN, D)))


@workload
def attention_backward_causal(batch: int = 8, heads: int = 16, tokens: int = 2048) -> Tilings:
    """All three gradients in one pass, dq by atomics, with heads of 64."""
    shape = (batch, heads, tokens, 64)
    args = {name: empty(shape, bf16) for name in ("q", "k", "v", "do", "dk", "dv")} | dict(
        lse=empty(shape[:3], "f4"), delta=empty(shape[:3], "f4"), dq=empty(shape, "f4"), D=64
    )
    for tn, tm, hints in (64, 64, TWO), (128, 64, WIDE), (128, 128, WIDE):
        yield tiling(causal_gradients, (tokens // tn, heads, batch), args, hints, TN=tn, TM=tm)


@ct.kernel
def rms_gradients(x: Array, w: Array, dy: Array, rstd: Array, dx: Array, dw: Array, N: Int, TM: Int) -> None:
    weight, d_weight = ct.load(w, (0,), (N,)).astype(f32)[None, :], ct.zeros((N,), f32)
    for i in range(ct.bid(0), ct.cdiv(x.shape[0], TM), ct.num_blocks(0)):
        r = ct.load(rstd, (i,), (TM,), padding_mode=ZERO)[:, None]
        unit = ct.load(x, (i, 0), (TM, N), padding_mode=ZERO).astype(f32) * r
        g = ct.load(dy, (i, 0), (TM, N), padding_mode=ZERO).astype(f32)
        d_weight += ct.sum(g * unit, 0)
        g = g * weight
        ct.store(dx, (i, 0), ((g - unit * (ct.sum(g * unit, 1, keepdims=True) / N)) * r).astype(dx.dtype))
    dw.tiled_view((N,)).atomic_store_add((0,), d_weight)


@workload
def rms_norm_backward(m: int = 16384, n: int = 4096) -> Tilings:
    args = dict(
        x=empty((m, n), bf16),
        w=empty(n, bf16),
        dy=empty((m, n), bf16),
        rstd=empty(m, "f4"),
        dx=empty((m, n), bf16),
        dw=empty(n, "f4"),
        N=n,
    )
    for tm, blocks, hints in (1, 2, TWO), (1, 4, {"occupancy": 4}), (2, 1, WIDE):
        yield tiling(rms_gradients, (blocks * MULTIPROCESSORS,), args, hints, TM=tm)


@ct.kernel
def loss_and_gradient(logits: Array, labels: Array, loss: Array, gradient: Array, TN: Int) -> None:
    i, steps = ct.bid(0), ct.cdiv(logits.shape[1], TN)
    top, total = ct.full((1, 1), -math.inf, f32), ct.zeros((1, 1), f32)
    for j in range(steps):
        x = ct.load(logits, (i, j), (1, TN), padding_mode=ct.PaddingMode.NEG_INF).astype(f32)
        new_top = ct.maximum(top, ct.max(x, 1, keepdims=True))
        top, total = new_top, total * ct.exp(top - new_top) + ct.sum(ct.exp(x - new_top), 1, keepdims=True)
    lse, label = top + ct.log(total), ct.load(labels, (i,), ())
    ct.store(loss, (i,), (lse - ct.load(logits, (i, label), ()).astype(f32)).reshape((1,)))
    for j in range(steps):
        p = ct.exp(ct.load(logits, (i, j), (1, TN)).astype(f32) - lse)
        ct.store(gradient, (i, j), ct.where(span(j, TN)[None, :] == label, p - 1, p).astype(gradient.dtype))


@workload
def cross_entropy_50257(m: int = 4096, n: int = 50257) -> Tilings:
    """GPT-2's vocabulary, whose rows are only 2-byte aligned."""
    args = dict(logits=empty((m, n), bf16), labels=empty(m, "i4"), loss=empty(m, "f4"), gradient=empty((m, n), bf16))
    for tn, hints in (2048, {"occupancy": 8}), (4096, {}), (8192, TWO):
        yield tiling(loss_and_gradient, (m,), args, hints, TN=tn)


@ct.kernel
def adamw_step(
    p: Array, g: Array, m: Array, v: Array, rate: float, first_bias: float, second_bias: float, T: Int
) -> None:
    at = (ct.bid(0),)
    gradient = ct.load(g, at, (T,))
    first = 0.9 * ct.load(m, at, (T,)) + 0.1 * gradient
    second = 0.95 * ct.load(v, at, (T,)) + 0.05 * gradient * gradient
    step = first / first_bias / (ct.sqrt(second / second_bias) + 1e-8)
    ct.store(p, at, ct.load(p, at, (T,)) * (1 - 0.1 * rate) - rate * step)
    ct.store(m, at, first)
    ct.store(v, at, second)


@workload
def adamw(n: int = 4096 * 4096) -> Tilings:
    """The tenth step, on one weight matrix."""
    args = {name: empty(n, "f4") for name in "pgmv"} | dict(rate=1e-3, first_bias=1 - 0.9**10, second_bias=1 - 0.95**10)
    for t in 512, 2048:
        yield tiling(adamw_step, (n // t,), args, {}, T=t)


@ct.kernel
def add_rows(dy: Array, ids: Array, table: Array, TM: Int, TN: Int, ORDERED: Bool) -> None:
    i, j = ct.bid(0), ct.bid(1)
    at, rows = (ct.load(ids, (i,), (TM,))[:, None], span(j, TN)[None, :]), ct.load(dy, (i, j), (TM, TN))
    if ORDERED:
        ct.atomic_add(table, at, rows)
    else:
        ct.atomic_add(table, at, rows, memory_order=RELAXED)


@workload
def embedding_backward(tokens: int = 16384, vocabulary: int = 32000, n: int = 2048) -> Tilings:
    """TinyLlama's table, with ids that follow Zipf's law. One tiling keeps cuTile's default memory order."""
    args = dict(dy=empty((tokens, n), "f4"), ids=empty(tokens, "i4"), table=empty((vocabulary, n), "f4"))
    for tm, tn, ordered in (1, 1024, True), (1, 1024, False), (16, 128, False):
        yield tiling(add_rows, (tokens // tm, n // tn), args, {}, TM=tm, TN=tn, ORDERED=ordered)
