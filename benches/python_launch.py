"""Times a cached `ct.launch` on the host, under cuTile's own launcher and under tegula. Needs a GPU and PyTorch."""

import statistics
import time
from typing import Any

import cuda.tile as ct
import tegula.cutile
import torch

LAUNCHES, ROUNDS = 500, 41


@ct.kernel
def add(a: Any, b: Any, out: Any, tile: ct.Constant[int]) -> None:
    ct.store(out, ct.bid(0), ct.load(a, ct.bid(0), tile) + ct.load(b, ct.bid(0), tile))


def microseconds() -> float:
    """The median over rounds, each too short to fill the driver's queue."""
    stream, args = torch.cuda.current_stream(), (*(torch.ones(256, device="cuda") for _ in range(3)), 256)
    times = []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(LAUNCHES):
            ct.launch(stream, (1,), add, args)
        times.append((time.perf_counter() - start) / LAUNCHES * 1e6)
    return statistics.median(times)


def main() -> None:
    for native in (False, True):
        tegula.cutile.enable(device="cuda", native=native)
        print(f"tegula, native={native}: {microseconds():.2f} us")
    # cuTile's launcher still has the code, so it needs no compiler.
    tegula.cutile.disable()
    print(f"cuTile alone: {microseconds():.2f} us")


if __name__ == "__main__":
    main()
