#!/usr/bin/env python3
"""Measures the largest error of each elementary function, in ulps, and prints the table of docs/math.md.

The reference is NumPy's `longdouble`, which must be wider than a double, as it is on x86-64.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
TILE = 256
FUNCTIONS: dict[str, Callable[..., Array]] = {
    "exp": np.exp,
    "exp2": np.exp2,
    "log": np.log,
    "log2": np.log2,
    "fpowf": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "atan2": np.arctan2,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
}
BINARY = {"fpowf", "atan2"}


def kernel(ty: str, count: int) -> str:
    """Row 2f of `x` and the next are the operands of function f, and row f of `y` is its result."""
    tile, pointer = f"tile<1x{TILE}x{ty}>", f"tile<ptr<{ty}>>"
    tensor = f"tensor_view<{2 * len(FUNCTIONS)}x{count}x{ty}, strides=[{count},1]>"
    view = f"partition_view<tile=(1x{TILE}), {tensor}>"
    lines = [f"cuda_tile.module @m {{ entry @k(%x: {pointer}, %y: {pointer}) {{"]
    lines.append("%i, %j, %k = get_tile_block_id : tile<i32>")
    for name in "xy":
        shape = f"shape = [{2 * len(FUNCTIONS)}, {count}], strides = [{count}, 1]"
        lines.append(f"%{name}t = make_tensor_view %{name}, {shape} : {tensor}")
        lines.append(f"%{name}v = make_partition_view %{name}t : {view}")
    for row in range(2 * len(FUNCTIONS)):
        lines.append(f"%c{row} = constant <i32: {row}> : tile<i32>")
        lines.append(f"%a{row}, %t{row} = load_view_tko weak %xv[%c{row}, %i] : {view}, tile<i32> -> {tile}, token")
    for row, name in enumerate(FUNCTIONS):
        operands = f"%a{2 * row}" + (f", %a{2 * row + 1}" if name in BINARY else "")
        lines.append(f"%r{row} = {name} {operands} : {tile}")
        lines.append(f"%s{row} = store_view_tko weak %r{row}, %yv[%c{row}, %i] : {tile}, {view}, tile<i32> -> token")
    return "\n".join([*lines, "return } }"])


def operands(name: str, dtype: Any, count: int, rng: np.random.Generator) -> list[Array]:
    """A quarter each: any finite magnitude, the range of `exp`, near zero, and near one or a multiple of pi/2."""
    info, part = np.finfo(dtype), count // 4

    def mixed() -> Array:
        anything = np.ldexp(rng.uniform(-1, 1, part), rng.integers(info.minexp - info.nmant, info.maxexp, part))
        special = rng.integers(1, 1 << 15, part) * np.pi / 2
        if name not in ("sin", "cos", "tan"):
            special = 1 + np.ldexp(rng.uniform(-1, 1, part), -rng.integers(0, info.nmant, part))
        wide = rng.uniform(-1.2, 1.2, part) * info.maxexp
        return np.concatenate([anything, wide, rng.uniform(-2, 2, part), special]).astype(dtype)

    x, y = mixed(), rng.permutation(mixed())
    if name in ("log", "log2", "rsqrt", "fpowf"):
        x = np.abs(x)
    if name == "fpowf":
        y = (rng.uniform(-1.2, 1.1, count) * info.maxexp / np.log2(x.astype(np.float64))).astype(dtype)
    return [x, y]


def largest_error(found: Array, exact: Array) -> float:
    nearest = exact.astype(found.dtype)
    finite = np.isfinite(nearest)
    if not np.array_equal(found[~finite], nearest[~finite], equal_nan=True):
        return float("inf")
    info = np.finfo(found.dtype)
    exponents = np.where(exact[finite] == 0, info.minexp, np.frexp(exact[finite])[1] - 1)
    ulps = np.ldexp(np.longdouble(1), np.maximum(exponents, info.minexp) - info.nmant)
    return float(np.max(np.abs(found[finite] - exact[finite]) / ulps))


def tensor_bytes(safetensors: bytes, name: str) -> bytes:
    data = 8 + int.from_bytes(safetensors[:8], "little")
    start, end = json.loads(safetensors[8:data])[name]["data_offsets"]
    return safetensors[data + start : data + end]


def measure(options: argparse.Namespace, ty: str, dtype: Any) -> list[float]:
    rng = np.random.default_rng(0)
    x = np.stack([row for name in FUNCTIONS for row in operands(name, dtype, options.count, rng)])
    with tempfile.TemporaryDirectory() as folder:
        source, inputs, outputs = (Path(folder, name) for name in ("k.mlir", "x.npy", "out.safetensors"))
        source.write_text(kernel(ty, options.count))
        np.save(inputs, x)
        launch = ["--device", options.device, "--grid", f"{options.count // TILE},1,1", "--args=x,y"]
        files = ["--tensors", f"x={inputs}", "--tensors", f"y={inputs}", "--out", str(outputs)]
        subprocess.run([options.tegula, "run", source, *launch, *files], check=True)
        y = np.frombuffer(tensor_bytes(outputs.read_bytes(), "y"), dtype).reshape(x.shape)
    wide = x.astype(np.longdouble)
    return [
        largest_error(y[row], reference(*wide[2 * row : 2 * row + 1 + (name in BINARY)]))
        for row, (name, reference) in enumerate(FUNCTIONS.items())
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tegula", default="tegula")
    parser.add_argument("--device", default="emu", choices=["emu", "cuda"])
    parser.add_argument("--count", type=int, default=1 << 18, help="samples for each function; a multiple of 256")
    options = parser.parse_args()
    if np.finfo(np.longdouble).nmant < 63:
        parser.error("this machine's long double is too narrow to be the reference")
    with np.errstate(all="ignore"):
        single, double = measure(options, "f32", np.float32), measure(options, "f64", np.float64)
    print("| Op | f32 | f64 |\n|---|---|---|")
    for name, *errors in zip(FUNCTIONS, single, double, strict=True):
        print(f"| `{name}` | {errors[0]:.2f} | {errors[1]:.2f} |")


if __name__ == "__main__":
    main()
