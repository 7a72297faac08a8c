"""Compares the spills that `tegula explain` expects with those that `ptxas -v` reports. Needs no GPU.

It takes every `.tilebc` under the folders, and fails if the verdicts agree on too few.
"""

import argparse
import itertools
import json
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout


def spilled_bytes(options: argparse.Namespace, kernel: Path, flags: list[str], ptx: Path) -> tuple[int, int]:
    """The local memory of a thread that spills: as the report expects it, and as `ptxas` allots it."""
    entries = json.loads(output(options.tegula, "explain", kernel, "--json", *flags))
    output(options.tegula, "compile", kernel, "-o", ptx, *flags)
    target = re.findall(r"\.target (\w+)", ptx.read_text())[0]
    log = output(options.ptxas, "-v", "-arch", target, ptx, "-o", ptx.with_suffix(".cubin"))
    frames = re.findall(r"(\d+) bytes stack frame, (\d+) bytes spill stores", log)
    real = max((int(frame) for frame, stores in frames if int(stores)), default=0)
    return max(entry["report"]["spilled_bytes"] for entry in entries), real


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--tegula", default="tegula")
    parser.add_argument("--ptxas", default="ptxas")
    parser.add_argument("--arch", nargs="+", default=["sm_90", "sm_80"])
    parser.add_argument("--tune", nargs="+", default=[""], help="overrides, of which each compilation takes the next")
    parser.add_argument("--least", type=float, default=95, help="the agreement below which it fails, in percent")
    options = parser.parse_args()

    kernels = sorted(kernel for folder in options.folders for kernel in folder.rglob("*.tilebc"))
    if not kernels:
        parser.error("the folders hold no .tilebc")
    verdicts: Counter[tuple[bool, bool]] = Counter()
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        for (arch, kernel), tune in zip(itertools.product(options.arch, kernels), itertools.cycle(options.tune)):
            flags = ["--arch", arch, "--tune", tune]
            expected, real = spilled_bytes(options, kernel, flags, Path(scratch, "kernel.ptx"))
            verdicts[expected > 0, real > 0] += 1
            if expected and real:
                ratios.append(expected / real)
            elif expected or real:
                print(f"{kernel} {arch} {tune}: expected {expected} bytes, and ptxas has {real}")

    both, neither = verdicts[True, True], verdicts[False, False]
    agreement = 100 * (both + neither) / verdicts.total()
    print(f"{agreement:.1f}% of {verdicts.total()} agree: {both} spill and {neither} do not")
    print(f"{verdicts[False, True]} spill unannounced, and {verdicts[True, False]} are warned of in vain")
    if ratios:
        print(f"expected bytes over real ones: median {statistics.median(ratios):.2f}")
    return 0 if agreement >= options.least else 1


if __name__ == "__main__":
    sys.exit(main())
