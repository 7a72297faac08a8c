"""Times a cached `ct.launch` on the host, under cuTile's own launcher and under tegula. Needs a GPU and PyTorch."""

import statistics
import time
from typing import Any

import cuda.tile as ct
import tegula.cutile
import torch

LAUNCHES, ROUNDS = 200, 201


@ct.kernel
def add(a: Any, b: Any, out: Any, tile: ct.Constant[int]) -> None:
    ct.store(out, ct.bid(0), ct.load(a, ct.bid(0), tile) + ct.load(b, ct.bid(0), tile))


def main() -> None:
    stream, args = torch.cuda.current_stream(), (*(torch.ones(256, device="cuda") for _ in range(3)), 256)
    launchers = {}
    for native in (False, True):
        tegula.cutile.enable(device="cuda", native=native)
        ct.launch(stream, (1,), add, args)
        launchers[f"tegula, native={native}"] = ct.launch
    # cuTile's launcher still has the code, so it needs no compiler.
    tegula.cutile.disable()
    launchers["cuTile alone"] = ct.launch

    # They take turns, since the host's speed drifts. A round is too short to fill the driver's queue.
    times: dict[str, list[float]] = {name: [] for name in launchers}
    for _ in range(ROUNDS):
        for name, launch in launchers.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(LAUNCHES):
                launch(stream, (1,), add, args)
            times[name].append((time.perf_counter() - start) / LAUNCHES * 1e6)
    for name, own in times.items():
        ratio = statistics.median(mine / theirs for mine, theirs in zip(own, times["cuTile alone"], strict=True))
        print(f"{name}: {statistics.median(own):.2f} us, {ratio:.2f} times cuTile's in the same round")


if __name__ == "__main__":
    main()
