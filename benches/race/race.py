"""Times tegula's PTX beside `tileiras` on the same bytecode. Needs an sm_90 GPU, PyTorch and cuda-bindings.

Every result is checked before it is timed, and all entrants of a workload are timed in turn, so that they
share the card's clock drift. A ratio above 1 means that tegula is faster.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import launcher
import torch

Call = Callable[[], object]
Buffers = dict[str, torch.Tensor]


def outputs(call: Call, buffers: Buffers) -> list[torch.Tensor]:
    """What one call leaves in the output arrays. They start at zero, since some kernels add to them."""
    written = [buffer.zero_() for name, buffer in buffers.items() if name.startswith("out")]
    call()
    return [buffer.to(torch.float32, copy=True) for buffer in written]


def is_close(got: torch.Tensor, want: torch.Tensor) -> bool:
    difference = got - want
    return bool(difference.norm() < 1e-2 * want.norm() and difference.abs().max() < 3e-2 * want.abs().max())


def entrants(folder: Path, buffers: Buffers, options: argparse.Namespace) -> dict[tuple[str, str], Call]:
    """By side and tiling. The first gives the reference result."""
    calls: dict[tuple[str, str], Call] = {}
    for tiling in sorted(folder.iterdir()):
        launch = json.loads((tiling / "launch.json").read_text())
        calls["tileiras", tiling.name] = launcher.Kernel((tiling / "tileiras.cubin").read_bytes(), launch, buffers)
        for tune in ["", *options.tune]:
            command = [options.tegula, "compile", tiling / "kernel.tilebc", "--arch", "sm_90", "--tune", tune]
            calls[tune or "tegula", tiling.name] = launcher.Kernel(subprocess.check_output(command), launch, buffers)
    if options.peers:
        import triton_peer

        calls.update({("triton", name): call for name, call in triton_peer.tilings(folder.name, buffers).items()})
    return calls


def race(folder: Path, options: argparse.Namespace) -> dict[str, Any]:
    launch = json.loads(next(folder.glob("*/launch.json")).read_text())
    buffers = launcher.allocate(launch["buffers"])
    calls = entrants(folder, buffers, options)
    want = outputs(next(iter(calls.values())), buffers)
    wrong = [key for key, call in calls.items() if not all(map(is_close, outputs(call, buffers), want))]
    if options.peers:
        import libraries

        calls.update({("library", name): call for name, call in libraries.library(folder.name, buffers).items()})
    laps: dict[tuple[str, str], list[float]] = {key: [] for key in calls if key not in wrong}
    for _ in range(options.rounds):
        for key, times in laps.items():
            time.sleep(0.02)  # lets the card shed the last entrant's power draw
            times.append(launcher.seconds(calls[key], 10))
    amount, unit = launch["work"]
    rates: dict[str, dict[str, float]] = {}
    for (side, tiling), times in laps.items():
        rates.setdefault(side, {})[tiling] = amount / statistics.median(times) / 1e12
    return {"unit": unit, "rates": rates, "wrong": [" ".join(key) for key in wrong]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path, help="target/race/tuned or target/race/unseen")
    parser.add_argument("workloads", nargs="*", default=["*"], help="name globs; all by default")
    parser.add_argument("--tegula", default="target/release/tegula")
    parser.add_argument("--peers", action="store_true", help="add Triton, cuBLAS, cuDNN and PyTorch (tuned only)")
    parser.add_argument("--tune", action="append", default=[], help="also time with these overrides, as warps=8")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, help="write every tiling's figure here, for report.py")
    options = parser.parse_intermixed_args()
    results = {}
    for folder in sorted(options.cases.iterdir()):
        if any(folder.match(glob) for glob in options.workloads):
            result = results[folder.name] = race(folder, options)
            sides = (
                f"{side} " + "/".join(f"{rate:.4g}" for rate in rates.values())
                for side, rates in result["rates"].items()
            )
            print(
                folder.name,
                result["unit"],
                *sides,
                *(f"WRONG: {key}" for key in result["wrong"]),
                sep=" | ",
                flush=True,
            )
            if options.json:
                options.json.write_text(json.dumps({"card": torch.cuda.get_device_name(), "workloads": results}))
    sys.exit(any(result["wrong"] for result in results.values()))


if __name__ == "__main__":
    main()
