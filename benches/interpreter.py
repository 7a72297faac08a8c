"""Times the interpreter's ops against NumPy's on the same tiles, on one core. Needs the Python package and ml_dtypes.

Each kernel loads its operands and then repeats one op, in one block. The time of a launch with no repeats is taken
off. Times are the least CPU time of several runs.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import tegula

DTYPES = {
    "i32": np.int32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
}


class Case(NamedTuple):
    name: str
    dtype: str
    op: str
    """Tile IR on the tiles `%a` and `%b`, whose type is `$T`. They come from the views `%va` and `%vb`."""
    numpy: Callable[[Any, Any], object]


def combine(kind: str, op: str, dtype: str, dim: int, result: str) -> str:
    reverse, zero, scalar = "reverse=false" * (kind == "scan"), 0 if dtype == "i32" else 0.0, f"tile<{dtype}>"
    return f"""%r = {kind} %a dim={dim} {reverse} identities=[{zero} : {dtype}] : $T -> {result}
        (%x: {scalar}, %y: {scalar}) {{ %z = {op} %x, %y : {scalar}  yield %z : {scalar} }}"""


def cases(rows: int, columns: int) -> Iterator[Case]:
    shape = f"{rows}x{columns}"
    for dtype in ("f32", "f16", "bf16", "f64"):
        yield Case("multiply", dtype, "%r = mulf %a, %b : $T", np.multiply)
    yield Case("divide", "f32", "%r = divf %a, %b : $T", np.divide)
    yield Case("maximum", "f32", "%r = maxf %a, %b : $T", np.fmax)
    yield Case("fma", "f16", "%r = fma %a, %b, %a : $T", lambda a, b: a * b + a)
    yield Case("compare", "f32", f"%r = cmpf less_than ordered %a, %b : $T -> tile<{shape}xi1>", np.less)
    yield Case("exp", "f32", "%r = exp %a : $T", lambda a, b: np.exp(a))
    yield Case("add", "i32", "%r = addi %a, %b overflow<no_signed_wrap> : $T", np.add)
    yield Case("divide", "i32", "%r = divi %a, %b signed rounding<negative_inf> : $T", np.floor_divide)
    conversions = [("f32", "f16"), ("f16", "f32"), ("f32", "bf16"), ("bf16", "f32"), ("f32", "f8E4M3FN")]
    for source, target in [*conversions, ("i32", "f32"), ("f32", "i32")]:
        op = "itof %a signed" if source == "i32" else "ftoi %a signed" if target == "i32" else "ftof %a"
        convert = f"%r = {op} : $T -> tile<{shape}x{target}>"
        yield Case(f"to {target}", source, convert, lambda a, b, to=DTYPES[target]: a.astype(to))  # type: ignore[misc]
    by_rows, by_columns = f"tile<{rows}xf32>", f"tile<{columns}xf32>"
    yield Case("sum of rows", "f32", combine("reduce", "addf", "f32", 1, by_rows), lambda a, b: a.sum(1))
    yield Case("sum of columns", "f32", combine("reduce", "addf", "f32", 0, by_columns), lambda a, b: a.sum(0))
    yield Case("max of rows", "f32", combine("reduce", "maxf", "f32", 1, by_rows), lambda a, b: a.max(1))
    yield Case("scan of rows", "f32", combine("scan", "addf", "f32", 1, "$T"), lambda a, b: a.cumsum(1))
    yield Case("scan of columns", "i32", combine("scan", "addi", "i32", 0, "$T"), lambda a, b: a.cumsum(0, np.int32))
    wide = np.ones((rows, 2 * columns), np.float32)
    load = "%r, %next = load_view_tko weak %va[%zero, %zero] token=%token : $V, tile<i32> -> $T, token"
    yield Case("load", "f32", load, lambda a, b: wide[:, :columns].copy())
    store = "%next = store_view_tko weak %a, %vb[%zero, %zero] token=%token : $T, $V, tile<i32> -> token"
    yield Case("store", "f32", store, lambda a, b: np.copyto(wide[:, :columns], a))
    transpose = f"%r = permute %a [1, 0] : $T -> tile<{columns}x{rows}xf32>"
    yield Case("transpose", "f32", transpose, lambda a, b: a.T.copy())


def module(case: Case, rows: int, columns: int) -> str:
    """Each tile is the left half of its tensor, so its rows lie apart."""
    tensor = f"tensor_view<{rows}x{2 * columns}x{case.dtype}, strides=[{2 * columns}, 1]>"
    operands = "".join(
        f"""%t{x} = make_tensor_view %p{x}, shape = [{rows}, {2 * columns}], strides = [{2 * columns}, 1] : {tensor}
        %v{x} = make_partition_view %t{x} : $V
        %{x}, %read{x} = load_view_tko weak %v{x}[%zero, %zero] : $V, tile<i32> -> $T, token
        """
        for x in "ab"
    )
    text = f"""cuda_tile.module @bench {{
      entry @kernel(%pa: tile<ptr<{case.dtype}>>, %pb: tile<ptr<{case.dtype}>>, %repeats: tile<i32>) {{
        %zero = constant <i32: 0> : tile<i32>
        %one = constant <i32: 1> : tile<i32>
        {operands}
        %last = for %i in (%zero to %repeats, step %one) : tile<i32> iter_values(%token = %readb) -> (token) {{
          {case.op}
          continue {"%next" if "%next" in case.op else "%token"} : token
        }}
        return
      }}
    }}"""
    view = f"partition_view<tile=({rows}x{columns}), {tensor}>"
    return text.replace("$V", view).replace("$T", f"tile<{rows}x{columns}x{case.dtype}>")


def least_seconds(work: Callable[[], object]) -> float:
    def seconds() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(seconds() for _ in range(5))


def measure(case: Case, rows: int, columns: int) -> list[float]:
    """Nanoseconds an element: NumPy's, unchecked and checked."""
    repeats = max(1, (1 << 22) // (rows * columns))
    tensors = np.random.default_rng(0).uniform(1, 9, (2, rows, 2 * columns)).astype(DTYPES[case.dtype])
    a, b = np.ascontiguousarray(tensors[:, :, :columns])

    def numpy() -> None:
        for _ in range(repeats):
            case.numpy(a, b)

    def interpreter(check: bool) -> float:
        kernel = tegula.load(module(case, rows, columns), "cpu", check=check)["kernel"]
        with_repeats = least_seconds(lambda: kernel.launch((1,), [*tensors, repeats]))
        return with_repeats - least_seconds(lambda: kernel.launch((1,), [*tensors, 0]))

    times = [least_seconds(numpy), interpreter(False), interpreter(True)]
    return [seconds * 1e9 / (repeats * rows * columns) for seconds in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tile", type=int, nargs=2, default=[64, 128], metavar=("ROWS", "COLUMNS"))
    rows, columns = parser.parse_args().tile
    print(f"{'ns an element':24}{'NumPy':>8}{'unchecked':>18}{'checked':>18}")
    for case in cases(rows, columns):
        numpy, *ours = measure(case, rows, columns)
        cells = "".join(f"{own:10.2f} ({own / numpy:4.1f}x)" for own in ours)
        print(f"{case.name:18}{case.dtype:6}{numpy:8.2f}{cells}", flush=True)


if __name__ == "__main__":
    main()
