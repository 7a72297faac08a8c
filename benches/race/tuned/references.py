"""What cuBLAS, cuDNN, PyTorch and Triton compute for each workload. problem.py gives the rules."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from formulas import each_backend, sdpa
from problem import Compute, Problem
from torch import Tensor

torch.backends.cuda.matmul.allow_tf32 = True


def by_library(name: str, call: Callable[[], Tensor], triton: Callable[[], dict[str, Compute]] = dict) -> Problem:
    return Problem(lambda: {"out": call()}, {name: lambda: {"out": call()}}, triton=triton)


def vector_add_f32(a: Tensor, b: Tensor, out: Tensor) -> Problem:
    return by_library("torch", lambda: a + b)


def swiglu_bf16(gate: Tensor, up: Tensor, out: Tensor) -> Problem:
    return by_library("torch", lambda: F.silu(gate) * up)


def layer_norm_bf16(x: Tensor, w: Tensor, b: Tensor, out: Tensor) -> Problem:
    return by_library("torch", lambda: F.layer_norm(x, w.shape, w, b))


def softmax_bf16(x: Tensor, out: Tensor) -> Problem:
    return by_library("torch", lambda: x.softmax(1))


def transpose_f16(x: Tensor, out: Tensor) -> Problem:
    return by_library("torch", lambda: x.T.contiguous())


def cumsum_f32(x: Tensor, out: Tensor) -> Problem:
    return by_library("torch", lambda: x.cumsum(1))


def embedding_bf16(table: Tensor, ids: Tensor, out: Tensor) -> Problem:
    ids.copy_(torch.randperm(len(table))[: len(ids)])
    return by_library("torch", lambda: F.embedding(ids, table))


def in_triton(a: Tensor, b: Tensor, out: Tensor, nt: bool) -> Callable[[], dict[str, Compute]]:
    def tilings() -> dict[str, Compute]:
        from tuned import triton_peer

        return triton_peer.products(a, b, out, nt)

    return tilings


def matmul_bf16_nn_4096(a: Tensor, b: Tensor, out: Tensor) -> Problem:
    return by_library("cublas", lambda: a @ b, in_triton(a, b, out, False))


def matmul_bf16_nt_8192(a: Tensor, b: Tensor, out: Tensor) -> Problem:
    return by_library("cublas", lambda: a @ b.mT, in_triton(a, b, out, True))


matmul_f16_ragged, matmul_tf32_nt_4096 = matmul_bf16_nn_4096, matmul_bf16_nt_8192


def matmul_fp8_nt_8192(a: Tensor, b: Tensor, out: Tensor) -> Problem:
    one = torch.ones((), device=a.device)
    return by_library(
        "cublas",
        lambda: torch._scaled_mm(a, b.mT, one, one, out_dtype=out.dtype, use_fast_accum=True),
        in_triton(a, b, out, True),
    )


def matmul_bf16_skinny(a: Tensor, b: Tensor, out: Tensor) -> Problem:
    return by_library("cublas", lambda: a @ b.mT)


def linear_gelu_bf16(a: Tensor, b: Tensor, bias: Tensor, out: Tensor) -> Problem:
    return by_library("cublas", lambda: torch._addmm_activation(bias, a, b.mT, use_gelu=True))


def batched_matmul_f16(a: Tensor, b: Tensor, out: Tensor) -> Problem:
    return by_library("cublas", lambda: a @ b)


def attention_d128(q: Tensor, k: Tensor, v: Tensor, out: Tensor, causal: bool = False) -> Problem:
    def tilings() -> dict[str, Compute]:
        from tuned import triton_peer

        return triton_peer.attentions(q, k, v, out, causal) if q.shape == k.shape else {}

    library = each_backend(lambda backend: {"out": sdpa(backend, q, k, v, causal)})
    return Problem(library["flash"], library, triton=tilings)


def attention_d128_causal(q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> Problem:
    return attention_d128(q, k, v, out, causal=True)


attention_decode, attention_d64_causal = attention_d128, attention_d128_causal
