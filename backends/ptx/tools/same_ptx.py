#!/usr/bin/env python3
"""Checks that two builds of tegula give the same PTX, labels and register numbers aside.

A change that only restructures the back end needs no GPU if this passes.
"""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

NUMBERED = re.compile(r"(%[phrd]|\$L)\d+")


def compiled(binary: Path, kernel: Path, flags: str) -> str:
    """The PTX, or just the fact of a refusal, whose wording may change."""
    done = subprocess.run([binary, "compile", kernel, *flags.split()], capture_output=True, text=True, check=False)
    return done.stdout if done.returncode == 0 else f"exit {done.returncode}"


def renumbered(ptx: str) -> str:
    names: dict[str, str] = {}
    return NUMBERED.sub(lambda found: names.setdefault(found[0], f"{found[1]}{len(names)}"), ptx)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=Path, help="one tegula binary")
    parser.add_argument("after", type=Path, help="another")
    parser.add_argument("folders", type=Path, nargs="+", help="searched for .tilebc files")
    parser.add_argument("--flags", action="append", help="for `compile`; repeats; by default `--arch sm_90`")
    options = parser.parse_args()
    kernels = sorted(kernel for folder in options.folders for kernel in folder.rglob("*.tilebc"))
    jobs = [(kernel, flags) for flags in options.flags or ["--arch sm_90"] for kernel in kernels]

    def is_same(job: tuple[Path, str]) -> bool:
        before, after = compiled(options.before, *job), compiled(options.after, *job)
        if before == after or renumbered(before) == renumbered(after):
            return True
        print("differs:", *job, flush=True)
        return False

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        same = sum(pool.map(is_same, jobs))
    print(f"{same} passed, {len(jobs) - same} failed")
    return int(not jobs or same < len(jobs))


if __name__ == "__main__":
    sys.exit(main())
