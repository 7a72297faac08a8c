"""Data, references and library calls for the workloads of kernels.py. problem.py gives the rules."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from problem import Problem
from torch import Tensor


def block_scaled_fp8(a: Tensor, b: Tensor, a_scales: Tensor, b_scales: Tensor, out: Tensor) -> Problem:
    left = a.float() * a_scales.T.repeat_interleave(128, 1)
    right = b.float() * b_scales.repeat_interleave(128, 0).repeat_interleave(128, 1)
    return Problem(lambda: {"out": left @ right.T})


def matmul_i8_nn(a: Tensor, b: Tensor, out: Tensor) -> Problem:
    a.random_(-100, 100)
    b.random_(-100, 100)
    return Problem(
        lambda: {"out": a.double() @ b.double()}, {"cublas": lambda: {"out": torch._int_mm(a, b)}}, tolerance=0
    )


def plain_product(a: Tensor, b: Tensor, out: Tensor) -> Problem:
    return Problem(lambda: {"out": a.double() @ b.double()}, {"cublas": lambda: {"out": torch.matmul(a, b, out=out)}})


matmul_f32 = matmul_f16_odd = plain_product


def __getattr__(name: str) -> Callable[..., Problem]:
    if name.startswith("small_"):
        return plain_product
    raise AttributeError(name)


def matmul_w8a16(a: Tensor, b: Tensor, scales: Tensor, out: Tensor) -> Problem:
    b.random_(-100, 100)
    return Problem(lambda: {"out": a.float() @ b.float() * scales})


def matmul_gated(a: Tensor, gate: Tensor, up: Tensor, out: Tensor) -> Problem:
    return Problem(
        lambda: {"out": F.silu(a.float() @ gate.float().T) * (a.float() @ up.float().T)},
        {"cublas": lambda: {"out": F.silu(a @ gate.T) * (a @ up.T)}},
    )


def matmul_split_k(a: Tensor, b: Tensor, out: Tensor) -> Problem:
    """The library rounds its result to bf16."""
    return Problem(lambda: {"out": a.float().T @ b.float()}, {"cublas": lambda: {"out": a.T @ b}}, zeroed=("out",))


def softmax_262144_f32(x: Tensor, out: Tensor) -> Problem:
    """The copy is a kernel. A graph would give `copy_` to the copy engine, which is a third slower."""
    return Problem(
        lambda: {"out": x.float().softmax(1)},
        {"torch": lambda: {"out": x.softmax(1)}, "copy": lambda: {"out": torch.neg(x, out=out)}},
    )


softmax_262144_bf16 = softmax_262144_f32
