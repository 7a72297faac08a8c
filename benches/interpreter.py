"""Times whole `ct.launch`es on the interpreter against NumPy working through the same tiles, on one core.

Needs the Python package, cuTile Python and ml_dtypes. Times are the least CPU time of several runs, and each result is
compared with NumPy's.
"""

import argparse
import fnmatch
import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import cuda.tile as ct
import ml_dtypes
import numpy as np
import tegula.cutile

SIZE, RUNS = 1024, 9
F32, F16, I32, BF16, FP8 = np.float32, np.float16, np.int32, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn


class Case(NamedTuple):
    name: str
    op: str
    """What `compute` makes of a tile of each of two arrays. A row or a column is stored once for each tile."""
    numpy: Callable[[Any, Any], Any]
    dtype: Any = np.float32
    arranged: Callable[[Any], Any] = np.asarray
    """How the arrays lie in memory."""


def compute(op: str, a: Any, b: Any) -> Any:
    if op == "multiply":
        return a * b
    if op == "divide":
        return a / b
    if op == "floor divide":
        return a // b
    if op == "where":
        return ct.where(a < b, a, 0.0)
    if op == "sqrt":
        return ct.sqrt(a)
    if op == "exp":
        return ct.exp(a)
    if op == "log":
        return ct.log(a)
    if op == "sin":
        return ct.sin(a)
    if op == "tanh":
        return ct.tanh(a)
    if op == "sum of rows":
        return ct.sum(a, 1, keepdims=True)
    if op == "sum of columns":
        return ct.sum(a, 0, keepdims=True)
    if op == "max":
        return ct.max(a, 1, keepdims=True)
    if op == "argmax":
        return ct.argmax(a, 1, keepdims=True)
    if op == "scan of rows":
        return ct.cumsum(a, 1)
    if op == "scan of columns":
        return ct.cumsum(a, 0)
    return a


def conversion(source: Any, target: Any) -> Case:
    return Case(f"{np.dtype(source).name} to {np.dtype(target).name}", "copy", lambda a, b: a.astype(target), source)


def every_other(array: Any) -> Any:
    return np.repeat(array, 2, axis=1)[:, ::2]


CASES = [
    *(Case(f"multiply {np.dtype(t).name}", "multiply", np.multiply, t) for t in (F32, np.float64, F16, BF16, I32)),
    Case("divide", "divide", np.divide),
    Case("floor divide", "floor divide", np.floor_divide, I32),
    Case("where", "where", lambda a, b: np.where(a < b, a, F32(0))),
    Case("sqrt", "sqrt", lambda a, b: np.sqrt(a)),
    Case("exp", "exp", lambda a, b: np.exp(a)),
    Case("log", "log", lambda a, b: np.log(a)),
    Case("sin", "sin", lambda a, b: np.sin(a)),
    Case("tanh", "tanh", lambda a, b: np.tanh(a)),
    *(
        conversion(*pair)
        for pair in [(F32, F16), (F16, F32), (F32, BF16), (BF16, F32), (F32, FP8), (I32, F32), (F32, I32)]
    ),
    Case("sum of rows", "sum of rows", lambda a, b: a.sum(1, keepdims=True)),
    Case("sum of columns", "sum of columns", lambda a, b: a.sum(0, keepdims=True)),
    Case("max of rows", "max", lambda a, b: a.max(1, keepdims=True)),
    Case("argmax of rows", "argmax", lambda a, b: a.argmax(1, keepdims=True).astype(I32)),
    Case("scan of rows", "scan of rows", lambda a, b: a.cumsum(1)),
    Case("scan of columns", "scan of columns", lambda a, b: a.cumsum(0, I32), I32),
    Case("copy", "copy", lambda a, b: a),
    Case("copy of every other", "copy", lambda a, b: a, arranged=every_other),
    Case("copy by columns", "copy", lambda a, b: a, arranged=np.asfortranarray),
    Case("gather", "gather", lambda a, b: a),
]


def least_seconds(work: Callable[[], object]) -> float:
    def seconds() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(seconds() for _ in range(RUNS))


def kernel_for(op: str, tile: tuple[int, int]) -> Any:
    """For a gather, the second array holds indices into the first."""

    @ct.kernel
    def kernel(a: Any, b: Any, out: Any) -> None:
        at = (ct.bid(1), ct.bid(0))
        second = ct.load(b, at, tile)
        first = ct.gather(a, second) if op == "gather" else ct.load(a, at, tile)
        ct.store(out, at, compute(op, first, second).astype(out.dtype))

    return kernel


def measure(case: Case, rows: int, columns: int) -> list[float]:
    """Nanoseconds an element: NumPy's, unchecked and checked."""
    random, grid = np.random.default_rng(0), (SIZE // columns, SIZE // rows)
    a, b = (case.arranged(random.uniform(1, 9, (SIZE, SIZE)).astype(case.dtype)) for _ in range(2))
    if case.op == "gather":
        a, b = a.ravel(), random.integers(a.size, size=b.shape, dtype=np.int32)

    def result(i: int, j: int) -> Any:
        at = np.s_[i * rows : (i + 1) * rows, j * columns : (j + 1) * columns]
        second = b[at]
        return case.numpy(a[second] if case.op == "gather" else a[at], second)

    height, width = result(0, 0).shape
    expected, out = (case.arranged(np.ones((grid[1] * height, grid[0] * width), result(0, 0).dtype)) for _ in range(2))

    def numpy() -> None:
        for i, j in np.ndindex(grid[1], grid[0]):
            expected[i * height : (i + 1) * height, j * width : (j + 1) * width] = result(i, j)

    times, kernel = [least_seconds(numpy)], kernel_for(case.op, (rows, columns))
    for check in (False, True):
        tegula.cutile.enable(device="cpu", check=check)
        out[...] = 0
        times.append(least_seconds(lambda: ct.launch(None, grid, kernel, (a, b, out))))
        np.testing.assert_allclose(out.astype(np.float64), expected.astype(np.float64), rtol=1e-5, atol=1e-6)
    return [seconds * 1e9 / SIZE**2 for seconds in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], help="patterns of names")
    parser.add_argument("--tile", type=int, nargs=2, default=[64, 128], metavar=("ROWS", "COLUMNS"))
    options = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(f"{'ns an element':26}{'NumPy':>8}{'unchecked':>18}{'checked':>18}")
    for case in CASES:
        if any(fnmatch.fnmatch(case.name, pattern) for pattern in options.cases):
            numpy, *ours = measure(case, *options.tile)
            cells = "".join(f"{own:10.2f} ({own / numpy:4.1f}x)" for own in ours)
            print(f"{case.name:26}{numpy:8.2f}{cells}", flush=True)


if __name__ == "__main__":
    main()
