"""Data, references and library calls for the workloads of kernels.py. problem.py gives the rules."""

import formulas
import torch
import torch.nn.functional as F
from formulas import each_backend, scores, sdpa, weigh
from problem import Problem, Tensors
from torch import Tensor


def gemv_bf16(x: Tensor, w: Tensor, residual: Tensor, out: Tensor) -> Problem:
    w.normal_(0, 0.02)

    def formula() -> Tensors:
        return {"out": ((w.float() * x.float()).sum(1) + residual).to(out.dtype)}

    return Problem(formula, {"cublas": lambda: {"out": F.linear(x, w, residual)}}, formula, cold=("w",))


def skinny_w4a16(x: Tensor, w: Tensor, scales: Tensor, out: Tensor) -> Problem:
    w.random_(256)
    scales.uniform_(0.002, 0.01)
    levels = torch.stack((w & 15, w >> 4), -1).flatten(1)
    return Problem(
        lambda: {"out": x.float() @ ((levels.float() - 8) * scales.T.repeat_interleave(128, 1)).T},
        {"int4mm": formulas.int4_linear(x, levels, scales, torch.zeros_like(scales))},
        cold=("w", "scales"),
    )


def add_rms_norm(x: Tensor, residual: Tensor, w: Tensor, summed: Tensor, out: Tensor) -> Problem:
    def formula() -> Tensors:
        h = x.float() + residual
        return {"summed": h.to(x.dtype), "out": (h * (h.square().mean(1, True) + 1e-6).rsqrt() * w).to(x.dtype)}

    return Problem(
        formula, {"torch": lambda: {"summed": (h := x + residual), "out": F.rms_norm(h, w.shape, w, 1e-6)}}, formula
    )


def split_kv_combine(parts: Tensor, lse: Tensor, out: Tensor) -> Problem:
    def formula() -> Tensors:
        return {"out": (parts * lse.softmax(1)[..., None]).sum(1).to(out.dtype)}

    return Problem(formula, {"torch": lambda: {"out": lse.softmax(1)[:, None] @ parts}}, formula)


def top_k_vocabulary(logits: Tensor, values: Tensor, tokens: Tensor) -> Problem:
    firsts = torch.arange(0, logits.shape[1], 2048, device=logits.device)[:, None]

    def top() -> Tensors:
        best, places = logits.unflatten(1, (-1, 2048)).topk(8)
        return {"values": best, "tokens": places + firsts}

    return Problem(top, {"torch": top}, tolerance=0)


def paged_gqa_decode(q: Tensor, k: Tensor, v: Tensor, table: Tensor, lengths: Tensor, out: Tensor) -> Problem:
    """The library has no pages, and is given the same tokens packed."""
    longest = table.shape[1] * k.shape[1]
    table.copy_(torch.randperm(table.numel()).view_as(table))
    sizes = lengths.random_(longest // 4, longest + 1).tolist()
    keys, values = ([cache[pages].flatten(0, 1)[:n] for pages, n in zip(table, sizes, strict=True)] for cache in (k, v))
    packed = (
        q.flatten(1, 2),
        torch.cat(keys),
        torch.cat(values),
        torch.arange(len(q) + 1, device=q.device).int(),
        F.pad(lengths.cumsum(0), (1, 0)).int(),
        1,
        longest,
    )
    return Problem(
        lambda: {
            "out": torch.stack(
                [
                    weigh(scores(a, b.transpose(0, 1), False), c.transpose(0, 1))
                    for a, b, c in zip(q, keys, values, strict=True)
                ]
            )
        },
        {"flash": lambda: {"out": torch.ops.aten._flash_attention_forward(*packed, 0.0, False, False)[0]}},
        cold=("k", "v"),
        traffic=2 * packed[1].nbytes,
    )


def causal_sequence(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return weigh(scores(q.transpose(0, 1), k.transpose(0, 1), True), v.transpose(0, 1)).transpose(0, 1)


def varlen_causal(q: Tensor, k: Tensor, v: Tensor, starts: Tensor, out: Tensor) -> Problem:
    """cuDNN is left out: PyTorch's call for packed sequences cannot be captured in a graph."""
    parts = formulas.split_unevenly(starts, len(q))
    longest = max(b - a for a, b in parts)
    packed = (q, k, v, starts, starts, longest, longest)
    return Problem(
        lambda: {"out": torch.cat([causal_sequence(q[a:b], k[a:b], v[a:b]) for a, b in parts])},
        {"flash": lambda: {"out": torch.ops.aten._flash_attention_forward(*packed, 0.0, True, False)[0]}},
    )


def attention_d256(q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> Problem:
    a, b, c = (t.transpose(0, 1)[None] for t in (q, k, v))
    return Problem(
        lambda: {"out": causal_sequence(q, k, v)},
        each_backend(lambda backend: {"out": sdpa(backend, a, b, c, True)[0].transpose(0, 1)}),
    )


def attention_fp8(q: Tensor, k: Tensor, v: Tensor, scales: Tensor, out: Tensor) -> Problem:
    """The library has no fp8 attention, and is given the same values in bf16."""
    scales.uniform_(0.8, 1.2)
    a, b, c = ((t.float() * scale[:, None, None]).bfloat16()[None] for t, scale in zip((q, k, v), scales, strict=True))
    return Problem(
        lambda: {"out": weigh(scores(a, b, False), c)},
        each_backend(lambda backend: {"out": sdpa(backend, a, b, c, False)}),
        tolerance=5e-2,
    )


def linear_attention(q: Tensor, k: Tensor, v: Tensor, rates: Tensor, out: Tensor) -> Problem:
    rates.copy_(2 ** -torch.linspace(1, 8, len(rates)))
    t = torch.arange(q.shape[1], device=q.device)
    return Problem(
        lambda: {
            "out": torch.stack(
                [
                    (a.float() @ b.float().T * (rate * (t - t[:, None])).exp().tril()) @ c.float()
                    for a, b, c, rate in zip(q, k, v, rates, strict=True)
                ]
            )
        }
    )


def attention_backward_causal(
    q: Tensor, k: Tensor, v: Tensor, do: Tensor, lse: Tensor, delta: Tensor, **outputs: Tensor
) -> Problem:
    """The library also computes `delta` and rounds dq."""
    return Problem(*formulas.attention_backward(q, k, v, do, lse, delta, True), zeroed=("dq",))


def rms_norm_backward(x: Tensor, w: Tensor, dy: Tensor, rstd: Tensor, dx: Tensor, dw: Tensor) -> Problem:
    rstd.copy_((x.float().square().mean(1) + 1e-6).rsqrt())

    def formula() -> Tensors:
        unit, g = x * rstd[:, None], dy.float() * w
        return {"dx": ((g - unit * (g * unit).mean(1, True)) * rstd[:, None]).to(x.dtype), "dw": (dy * unit).sum(0)}

    return Problem(
        formula,
        {"torch": formulas.backward(lambda x, w: F.rms_norm(x, w.shape, w, 1e-6), dy, x=x, w=w)},
        formula,
        zeroed=("dw",),
    )


def cross_entropy_50257(logits: Tensor, labels: Tensor, loss: Tensor, gradient: Tensor) -> Problem:
    logits.normal_(0, 3)
    targets = labels.random_(logits.shape[1]).long()[:, None]

    def formula() -> Tensors:
        lse, hit = logits.float().logsumexp(1, True), torch.arange(logits.shape[1], device=logits.device) == targets
        return {"loss": lse - logits.gather(1, targets), "gradient": ((logits - lse).exp() - hit.float()).bfloat16()}

    def native() -> Tensors:
        losses = F.cross_entropy(leaf := logits.detach().requires_grad_(), targets[:, 0], reduction="none")
        return {"loss": losses.detach(), "gradient": torch.autograd.grad(losses, leaf, torch.ones_like(losses))[0]}

    return Problem(formula, {"torch": native}, formula)


def adamw(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> Problem:
    p.normal_(0, 0.02)
    v.uniform_(0.5, 2)
    step = torch.tensor(10.0, device=p.device)

    def reference() -> Tensors:
        first, second = 0.9 * m + 0.1 * g, 0.95 * v + 0.05 * g * g
        change = first / (1 - 0.9**10) / ((second / (1 - 0.95**10)).sqrt() + 1e-8)
        return {"p": p * (1 - 1e-4) - 1e-3 * change, "m": first, "v": second}

    def fused() -> Tensors:
        torch._fused_adamw_(
            [p],
            [g],
            [m],
            [v],
            [],
            [step],
            lr=1e-3,
            beta1=0.9,
            beta2=0.95,
            weight_decay=0.1,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
        return {"p": p, "m": m, "v": v}

    return Problem(reference, {"torch": fused}, tolerance=1e-5)


def embedding_backward(dy: Tensor, ids: Tensor, table: Tensor) -> Problem:
    ids.copy_(torch.multinomial(1 / torch.arange(1, len(table) + 1), len(ids), True))

    def formula() -> Tensors:
        return {"table": table.index_add_(0, ids, dy)}

    return Problem(lambda: {"table": table.index_add(0, ids, dy)}, {"torch": formula}, formula, tolerance=1e-4)


def linear_m600(x: Tensor, w: Tensor, bias: Tensor, out: Tensor) -> Problem:
    w.normal_(0, 0.02)
    return Problem(
        lambda: {"out": F.linear(x.float(), w.float(), bias.float())},
        {"cublas": lambda: {"out": F.linear(x, w, bias)}},
        cold=("w",),
    )


def grouped_gemm(x: Tensor, w: Tensor, starts: Tensor, out: Tensor) -> Problem:
    parts, ends = formulas.split_unevenly(starts, len(x)), starts[1:].clone()
    return Problem(
        lambda: {"out": torch.cat([x[a:b].float() @ w[e].float().T for e, (a, b) in enumerate(parts)])},
        {"grouped": lambda: {"out": torch._grouped_mm(x, w.mT, ends)}},
    )


def convolution_3x3(x: Tensor, w: Tensor, out: Tensor) -> Problem:
    image, filters = x.permute(0, 3, 1, 2), w.unflatten(1, (3, 3)).permute(0, 3, 1, 2)
    return Problem(
        lambda: {"out": F.conv2d(image.float(), filters.float(), padding=1).permute(0, 2, 3, 1)},
        {"cudnn": lambda: {"out": F.conv2d(image, filters, padding=1).permute(0, 2, 3, 1)}},
    )


def depthwise_7x7(x: Tensor, w: Tensor, out: Tensor) -> Problem:
    image, filters = x.permute(0, 3, 1, 2), w.permute(2, 0, 1)[:, None].contiguous(memory_format=torch.channels_last)

    def convolve(image: Tensor, filters: Tensor) -> Tensors:
        return {"out": F.conv2d(image, filters, padding=3, groups=len(filters)).permute(0, 2, 3, 1)}

    return Problem(
        lambda: convolve(image.float().contiguous(), filters.float().contiguous()),
        {"cudnn": lambda: convolve(image, filters)},
    )


def matmul_f64(a: Tensor, b: Tensor, c: Tensor) -> Problem:
    return Problem(lambda: {"c": c - a @ b}, {"cublas": lambda: {"c": c.addmm_(a, b, alpha=-1)}}, tolerance=1e-13)


def n_body(bodies: Tensor, out: Tensor) -> Problem:
    bodies[3].uniform_(0.5, 2)

    def formula() -> Tensors:
        dx, dy, dz = (bodies[axis] - bodies[axis, :, None] for axis in range(3))
        pull = bodies[3] * (dx * dx + dy * dy + dz * dz + 0.01).rsqrt() ** 3
        return {"out": torch.stack([(pull * d).sum(1) for d in (dx, dy, dz)])}

    return Problem(formula, plain=formula, tolerance=1e-4)
