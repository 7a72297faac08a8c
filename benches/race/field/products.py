"""Products and convolutions: each kernel, and then its workload."""

import math

import cuda.tile as ct
from ml_dtypes import bfloat16 as bf16
from numpy import empty
from tilings import MULTIPROCESSORS, TWO, WIDE, ZERO, Array, Int, Tilings, tiling, workload

from field.common import f32, span


@ct.kernel
def linear(x: Array, w: Array, bias: Array, out: Array, TM: Int, TN: Int, TK: Int) -> None:
    i, j, acc = ct.bid(0), ct.bid(1), ct.zeros((TM, TN), f32)
    for k in range(ct.cdiv(x.shape[1], TK)):
        acc = ct.mma(
            ct.load(x, (i, k), (TM, TK), padding_mode=ZERO),
            ct.transpose(ct.load(w, (j, k), (TN, TK), padding_mode=ZERO)),
            acc,
        )
    ct.store(out, (i, j), (acc + ct.load(bias, (j,), (TN,))[None, :]).astype(out.dtype))


@workload
def linear_m600(m: int = 600, n: int = 3584, k: int = 3584) -> Tilings:
    """Qwen2 7B's query projection for a short prompt: 140 tiles of 128 by 128, on 132 SMs."""
    args = dict(x=empty((m, k), bf16), w=empty((n, k), bf16), bias=empty(n, bf16), out=empty((m, n), bf16))
    for tm, tn, hints in (64, 128, {"occupancy": 3}), (128, 128, TWO), (128, 256, WIDE):
        yield tiling(linear, (math.ceil(m / tm), n // tn), args, hints, TM=tm, TN=tn, TK=64)


@ct.kernel
def expert_products(x: Array, w: Array, starts: Array, out: Array, TM: Int, TN: Int, TK: Int) -> None:
    tile, first, columns = ct.bid(0), 0, ct.cdiv(out.shape[1], TN)
    for expert in range(w.shape[0]):
        start, stop = ct.load(starts, (expert,), ()), ct.load(starts, (expert + 1,), ())
        rows, results = x.slice(0, start, stop), out.slice(0, start, stop)
        last = first + ct.cdiv(stop - start, TM) * columns
        while tile < last:
            i, j, acc = (tile - first) // columns, (tile - first) % columns, ct.zeros((TM, TN), f32)
            for k in range(ct.cdiv(x.shape[1], TK)):
                weights = ct.load(w, (expert, j, k), (1, TN, TK), padding_mode=ZERO).reshape((TN, TK))
                acc = ct.mma(ct.load(rows, (i, k), (TM, TK), padding_mode=ZERO), ct.transpose(weights), acc)
            ct.store(results, (i, j), acc.astype(out.dtype))
            tile += ct.num_blocks(0)
        first = last


@workload
def grouped_gemm(m: int = 16384, experts: int = 32, n: int = 1536, k: int = 2048) -> Tilings:
    """A quarter of Qwen3 30B's experts, with uneven numbers of rows, by persistent blocks."""
    args = dict(
        x=empty((m, k), bf16), w=empty((experts, n, k), bf16), starts=empty(experts + 1, "i4"), out=empty((m, n), bf16)
    )
    for tn, blocks, hints in (128, 1, {}), (128, 2, TWO), (256, 1, WIDE):
        yield tiling(expert_products, (blocks * MULTIPROCESSORS,), args, hints, TM=128, TN=tn, TK=64)


@ct.kernel
def implicit_gemm(x: Array, w: Array, out: Array, TM: Int, TN: Int, TK: Int) -> None:
    i, j, height, width = ct.bid(0), ct.bid(1), x.shape[1], x.shape[2]
    pixel = span(i, TM)[:, None]
    image, row, column = pixel // (height * width), pixel // width % height, pixel % width
    acc = ct.zeros((TM, TN), f32)
    for tap in range(9):
        for k in range(ct.cdiv(x.shape[3], TK)):
            patch = ct.gather(x, (image, row + tap // 3 - 1, column + tap % 3 - 1, span(k, TK)[None, :]))
            acc = ct.mma(patch, ct.transpose(ct.load(w, (j, tap, k), (TN, 1, TK)).reshape((TN, TK))), acc)
    ct.store(out, (i, j), acc.astype(out.dtype))


@workload
def convolution_3x3(images: int = 128, side: int = 28, channels: int = 128) -> Tilings:
    """ResNet-50's third stage, channels last."""
    pixels = images * side * side
    args = dict(
        x=empty((images, side, side, channels), "f2"),
        w=empty((channels, 9, channels), "f2"),
        out=empty((pixels, channels), "f2"),
    )
    for tm, hints in (64, {}), (128, TWO), (256, WIDE):
        yield tiling(implicit_gemm, (math.ceil(pixels / tm), channels // 128), args, hints, TM=tm, TN=128, TK=64)


@ct.kernel
def depthwise(x: Array, w: Array, out: Array, TH: Int, TW: Int, TC: Int) -> None:
    across = ct.cdiv(x.shape[2], TW)
    c, i, j, image = ct.bid(0), ct.bid(1) // across, ct.bid(1) % across, ct.bid(2)
    rows, columns, channels = span(i, TH)[:, None, None], span(j, TW)[None, :, None], span(c, TC)[None, None, :]
    acc = ct.zeros((TH, TW, TC), f32)
    for r in range(7):
        for s in ct.static_iter(range(7)):
            patch = ct.gather(x, (image, rows + r - 3, columns + s - 3, channels))
            acc += patch.astype(f32) * ct.load(w, (r, s, c), (1, 1, TC), allow_tma=False).astype(f32)
    ct.store(out, (image, i, j, c), acc.astype(out.dtype).reshape((1, TH, TW, TC)))


@workload
def depthwise_7x7(images: int = 32, side: int = 56, channels: int = 128) -> Tilings:
    """ConvNeXt-B's first stage, channels last."""
    shape = (images, side, side, channels)
    args = dict(x=empty(shape, bf16), w=empty((7, 7, channels), bf16), out=empty(shape, bf16))
    for th, tw, tc in (2, 8, 128), (4, 8, 64), (8, 8, 64):
        yield tiling(depthwise, (channels // tc, side // th * (side // tw), images), args, {}, TH=th, TW=tw, TC=tc)
