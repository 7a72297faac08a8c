"""Writes the race's inputs: bytecode from cuTile Python, and cubins from NVIDIA's `tileiras`. Needs no GPU."""

import argparse
import fnmatch
from pathlib import Path

import case
import tuned
import unseen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["*"], help="name globs; all by default")
    parser.add_argument("--out", type=Path, default=Path("target/race"))
    options = parser.parse_args()
    for group, cases in (("tuned", tuned.cases()), ("unseen", unseen.cases())):
        for one in cases:
            if any(fnmatch.fnmatch(one.workload, glob) for glob in options.workloads):
                case.write(one, options.out / group)
                print(group, one.workload, one.name(), flush=True)


if __name__ == "__main__":
    main()
