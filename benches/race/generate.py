"""Writes a race's inputs: bytecode from cuTile Python, and cubins from NVIDIA's `tileiras`. Needs no GPU."""

import argparse
import fnmatch
import importlib
import io
import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import cuda.tile as ct
import numpy as np
import nvidia.cu13
from cuda.tile import compilation as cc
from result import SETS
from tilings import WORKLOADS, Tiling

TILEIRAS = Path(next(iter(nvidia.cu13.__path__))) / "bin" / "tileiras"


def constraint(array: np.ndarray) -> Any:
    """What cuTile Python would learn of the array at a launch."""
    strides, per_16_bytes = [stride // array.itemsize for stride in array.strides], 16 // array.itemsize
    return cc.ArrayConstraint(
        getattr(ct, array.dtype.name),
        array.ndim,
        index_dtype=ct.int32,
        stride_lower_bound_incl=0,
        alias_groups=[],
        may_alias_internally=False,
        stride_constant=[1 if stride == 1 else None for stride in strides],
        stride_divisible_by=[per_16_bytes if stride % per_16_bytes == 0 else 1 for stride in strides],
        shape_divisible_by=[16 if extent % 16 == 0 else 1 for extent in array.shape],
        base_addr_divisible_by=16,
    )


def write(tiling: Tiling, folder: Path) -> None:
    constraints, buffers = [], {}
    args: list[tuple[str, Any]] = []
    for name, value in tiling.args.items():
        if isinstance(value, np.ndarray):
            constraints.append(constraint(value))
            buffers[name] = {"dtype": value.dtype.name, "shape": value.shape}
            sizes = [*value.shape, *(stride // value.itemsize for stride in value.strides)]
            args += [("ptr", name), *(("i32", size) for size in sizes)]
        elif isinstance(value, float):
            constraints.append(cc.ScalarConstraint(ct.float32))
            args.append(("f32", value))
        else:
            constraints.append(cc.ConstantConstraint(value))
    signature = cc.KernelSignature(constraints, cc.CallingConvention.cutile_python_v1(), "kernel")
    bytecode = io.BytesIO()
    options = {"output_format": "tileir_bytecode", "bytecode_version": "13.5", "debug_info": "none"}
    cc.export_kernel(tiling.kernel, [signature], bytecode, gpu_code="sm_90", **options)

    folder.mkdir(parents=True)
    (folder / "kernel.tilebc").write_bytes(bytecode.getvalue())
    launch = {"grid": [*tiling.grid, 1, 1][:3], "args": args, "buffers": buffers}
    (folder / "launch.json").write_text(json.dumps(launch) + "\n")


def assemble(folder: Path, patience: float) -> str | None:
    """Returns why `tileiras` gave no cubin, if it did not."""
    command = [str(TILEIRAS), "--gpu-name", "sm_90", "-O3", "kernel.tilebc", "-o", "tileiras.cubin"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=patience)
    except subprocess.TimeoutExpired:
        return f"no cubin after {patience:g} s"
    return f"exit {done.returncode}: {done.stderr.strip()}" if done.returncode else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("workloads", nargs="*", default=["*"], help="name globs; all by default")
    parser.add_argument("--out", type=Path, default=Path("target/race"), help="the set's folder goes in here")
    parser.add_argument("--patience", type=float, default=180, help="seconds that `tileiras` gets for each kernel")
    options = parser.parse_intermixed_args()
    importlib.import_module(f"{options.set}.kernels")
    for workload, tilings in WORKLOADS.items():
        if not any(fnmatch.fnmatch(workload, glob) for glob in options.workloads):
            continue
        shutil.rmtree(options.out / options.set / workload, ignore_errors=True)
        for tiling in tilings():
            folder = options.out / options.set / workload / tiling.name
            write(tiling, folder)
            if refusal := assemble(folder, options.patience):
                (folder / "tileiras.refusal").write_text(refusal)
            print(workload, tiling.name, f"refused by tileiras: {refusal[:200]}" if refusal else "", flush=True)


if __name__ == "__main__":
    main()
