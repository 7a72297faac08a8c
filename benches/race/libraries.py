"""For each tuned workload: what cuBLAS, cuDNN or PyTorch computes."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

Buffers = dict[str, torch.Tensor]
torch.backends.cuda.matmul.allow_tf32 = True


def right_operand(name: str, t: Buffers) -> torch.Tensor:
    return t["b"].mT if "_nt_" in name or "skinny" in name or "linear" in name else t["b"]


def library(name: str, t: Buffers) -> dict[str, Callable[[], torch.Tensor]]:
    """Calls that compute the workload's `out`. The first is the reference result."""
    if name.startswith("attention"):

        def attend(backend: SDPBackend) -> torch.Tensor:
            with sdpa_kernel(backend):
                return F.scaled_dot_product_attention(t["q"], t["k"], t["v"], is_causal="causal" in name)

        return {
            "flash": lambda: attend(SDPBackend.FLASH_ATTENTION),
            "cudnn": lambda: attend(SDPBackend.CUDNN_ATTENTION),
        }
    if "fp8" in name:
        one = torch.ones((), device="cuda")
        return {
            "cublas": lambda: torch._scaled_mm(
                t["a"], t["b"].mT, one, one, out_dtype=torch.bfloat16, use_fast_accum=True
            )
        }
    if name.startswith("linear"):
        return {"cublas": lambda: torch._addmm_activation(t["bias"], t["a"], t["b"].mT, use_gelu=True)}
    if "matmul" in name:
        return {"cublas": lambda: t["a"] @ right_operand(name, t)}
    return {
        "torch": {
            "vector_add_f32": lambda: t["a"] + t["b"],
            "swiglu_bf16": lambda: F.silu(t["gate"]) * t["up"],
            "layer_norm_bf16": lambda: F.layer_norm(t["x"], t["w"].shape, t["w"], t["b"]),
            "transpose_f16": lambda: t["x"].T.contiguous(),
            "softmax_bf16": lambda: t["x"].softmax(1),
            "cumsum_f32": lambda: t["x"].cumsum(1),
            "embedding_bf16": lambda: F.embedding(t["ids"], t["table"]),
        }[name]
    }
