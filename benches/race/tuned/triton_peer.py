"""The matmul and attention workloads in Triton, with host-built tensor maps."""

import math
from collections.abc import Callable
from functools import partial

import torch
import triton
import triton.language as tl
from problem import Compute, Tensors
from triton.tools.tensor_descriptor import TensorDescriptor as Map


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    M: tl.tensor,
    N: tl.tensor,
    K: tl.tensor,
    TM: tl.constexpr,
    TN: tl.constexpr,
    TK: tl.constexpr,
    NT: tl.constexpr,
) -> None:
    rows, columns = tl.cdiv(M, TM), tl.cdiv(N, TN)
    for tile in tl.range(tl.program_id(0), rows * columns, tl.num_programs(0), flatten=True):
        first = tile // (8 * columns) * 8
        height = min(rows - first, 8)
        i, j = (first + tile % height) * TM, tile % (8 * columns) // height * TN
        acc = tl.zeros((TM, TN), tl.float32)
        for k in range(0, K, TK):
            right = b.load([j, k]).T if NT else b.load([k, j])
            acc = tl.dot(a.load([i, k]), right, acc)
        out.store([i, j], acc.to(out.dtype))


@triton.jit
def attend(
    query: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    acc: tl.tensor,
    peak: tl.tensor,
    total: tl.tensor,
    base: tl.tensor,
    rows: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    scale: tl.tensor,
    TN: tl.constexpr,
    MASK: tl.constexpr,
) -> tuple:
    for j in range(start, stop, TN):
        s = tl.dot(query, k.load([base + j, 0]).T)
        if MASK:
            s = tl.where(rows[:, None] >= j + tl.arange(0, TN)[None, :], s, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(s, 1) * scale)
        p = tl.exp2(s * scale - new_peak[:, None])
        shrink = tl.exp2(peak - new_peak)
        total, peak = total * shrink + tl.sum(p, 1), new_peak
        acc = tl.dot(p.to(query.dtype), v.load([base + j, 0]), acc * shrink[:, None])
    return acc, peak, total


@triton.jit
def attention(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    S: tl.tensor,
    scale: tl.tensor,
    TM: tl.constexpr,
    TN: tl.constexpr,
    D: tl.constexpr,
    CAUSAL: tl.constexpr,
) -> None:
    i, base = tl.program_id(0) * TM, tl.program_id(1) * S
    query, rows = q.load([base + i, 0]), i + tl.arange(0, TM)
    acc, total = tl.zeros((TM, D), tl.float32), tl.zeros((TM,), tl.float32)
    peak = tl.full((TM,), -float("inf"), tl.float32)
    acc, peak, total = attend(query, k, v, acc, peak, total, base, rows, 0, i if CAUSAL else S, scale, TN, False)
    if CAUSAL:
        acc, peak, total = attend(query, k, v, acc, peak, total, base, rows, i, i + TM, scale, TN, True)
    out.store([base + i, 0], (acc / total[:, None]).to(out.dtype))


def giving(out: torch.Tensor, launch: Callable[[], object]) -> Compute:
    def call() -> Tensors:
        launch()
        return {"out": out}

    return call


def products(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor, nt: bool) -> dict[str, Compute]:
    (m, n), k, tk, calls = out.shape, a.shape[1], 128 // a.itemsize, {}
    for tn, warps, stages in (128, 4, 4), (256, 8, 2 if out.itemsize == 4 else 3):
        maps = (
            Map.from_tensor(a, [128, tk]),
            Map.from_tensor(b, [tn, tk] if nt else [tk, tn]),
            Map.from_tensor(out, [128, tn]),
        )
        launch = partial(matmul[(132,)], *maps, m, n, k, 128, tn, tk, nt, num_warps=warps, num_stages=stages)
        calls[f"triton 128x{tn}"] = giving(out, launch)
    return calls


def attentions(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, out: torch.Tensor, causal: bool
) -> dict[str, Compute]:
    (batch, heads, s, d), calls = q.shape, {}
    for tm, tn, warps, stages in (128, 128, 8, 2), (128, 128, 8, 3), (128, 64, 8, 3), (128, 64, 4, 2), (64, 64, 4, 3):
        maps = [Map.from_tensor(x.view(-1, d), [rows, d]) for x, rows in ((q, tm), (k, tn), (v, tn), (out, tm))]
        kernel, scale = attention[(s // tm, batch * heads)], math.log2(math.e) / math.sqrt(d)
        launch = partial(kernel, *maps, s, scale, tm, tn, d, causal, num_warps=warps, num_stages=stages)
        calls[f"triton {tm}x{tn}_w{warps}s{stages}"] = giving(out, launch)
    return calls
