"""Times the same model under torch.compile with CUDA graphs, as `generate --random 1b --bench` times tegula's.

Usage: python baseline.py prefill|decode TOKENS [--lock FILE]
"""

import argparse
import fcntl
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

VOCABULARY, HIDDEN, INTERMEDIATE, LAYERS, HEADS, KV_HEADS, SIZE = 128256, 2048, 8192, 16, 32, 8, 64
DECODED, RUNS = 128, 9


def norm(x: Tensor, gain: Tensor) -> Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype) * gain


class Layer(nn.Module):
    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.gains = nn.Parameter(torch.ones(2, HIDDEN))
        self.qkv = nn.Linear(HIDDEN, (HEADS + 2 * KV_HEADS) * SIZE, bias=False)
        self.out = nn.Linear(HEADS * SIZE, HIDDEN, bias=False)
        self.gate_and_up = nn.Linear(HIDDEN, 2 * INTERMEDIATE, bias=False)
        self.down = nn.Linear(INTERMEDIATE, HIDDEN, bias=False)
        self.keys = nn.Buffer(torch.randn(1, KV_HEADS, capacity, SIZE))
        self.values = nn.Buffer(torch.randn(1, KV_HEADS, capacity, SIZE))

    def forward(self, x: Tensor, positions: Tensor, rotary: Tensor, mask: Tensor | None) -> Tensor:
        def rotate(x: Tensor) -> Tensor:
            first, second = x.chunk(2, -1)
            return x * rotary[0] + torch.cat([-second, first], -1) * rotary[1]

        heads = self.qkv(norm(x, self.gains[0])).view(1, len(x), -1, SIZE).transpose(1, 2)
        queries, keys, values = heads.split([HEADS, KV_HEADS, KV_HEADS], 1)
        queries, keys = rotate(queries), rotate(keys)
        self.keys[:, :, positions], self.values[:, :, positions] = keys, values
        if mask is not None:
            keys, values = self.keys, self.values
        attended = functional.scaled_dot_product_attention(
            queries, keys, values, mask, is_causal=mask is None, enable_gqa=True
        )
        x = x + self.out(attended.transpose(1, 2).reshape(len(x), -1))
        gate, up = self.gate_and_up(norm(x, self.gains[1])).chunk(2, -1)
        return x + self.down(functional.silu(gate) * up)


class Model(nn.Module):
    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(VOCABULARY, HIDDEN) / HIDDEN**0.5)
        self.layers = nn.ModuleList(Layer(capacity) for _ in range(LAYERS))
        self.gain = nn.Parameter(torch.ones(HIDDEN))
        angles = torch.rand(capacity, SIZE)
        self.rotary = nn.Buffer(torch.stack([angles.cos(), angles.sin()]))

    def forward(self, ids: Tensor, positions: Tensor) -> Tensor:
        x, rotary = self.embedding[ids], self.rotary[:, positions]
        mask = torch.arange(self.rotary.shape[1], device=ids.device) <= positions[:, None] if len(ids) == 1 else None
        for layer in self.layers:
            x = layer(x, positions, rotary, mask)
        return functional.linear(norm(x[-1:], self.gain), self.embedding).argmax(-1)


def captured(step: Callable[[], None]) -> Callable[[], None]:
    """A CUDA graph of `step`. Replaying it costs less than a call under mode="reduce-overhead"."""
    with torch.cuda.stream(torch.cuda.Stream()):
        step()
        step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("phase", choices=["prefill", "decode"])
    parser.add_argument("tokens", type=int, help="the length of the prompt")
    parser.add_argument("--lock", help="a file to lock while timing, so that several runs can compile at once")
    args = parser.parse_args()
    is_decoding = args.phase == "decode"
    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        model = torch.compile(Model(-(-(args.tokens + DECODED) // 64) * 64), fullgraph=True)
        first = torch.tensor([args.tokens]) if is_decoding else torch.arange(args.tokens)
        ids, positions = torch.randint(VOCABULARY, first.shape), first.clone()

    def step() -> None:
        ids[-1:] = model(ids, positions)
        if is_decoding:
            positions.add_(1)

    start = time.perf_counter()
    replay, times, steps = captured(step), [], DECODED if is_decoding else 1
    compiling = time.perf_counter() - start
    with open(args.lock or __file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for _ in range(RUNS):
            positions.copy_(first)
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(steps):
                replay()
            ids[-1].item()
            times.append((time.perf_counter() - start) / steps)
    print(f"{args.tokens} tokens: {args.phase} {statistics.median(times) * 1e3:.3f} ms, compiled in {compiling:.0f} s")


if __name__ == "__main__":
    main()
