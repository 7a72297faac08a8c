"""Turns a launch of a cuTile Python kernel into a folder of bytecode, launch description and `tileiras` cubin."""

import io
import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import cuda.tile as ct
import numpy as np
import nvidia.cu13
from cuda.tile import compilation as cc

NVIDIA_TOOLS = Path(next(iter(nvidia.cu13.__path__))) / "bin"
MULTIPROCESSORS = 132
ZERO = ct.PaddingMode.ZERO

Array: TypeAlias = Any
Tile: TypeAlias = Any
Int: TypeAlias = ct.Constant[int]
Bool: TypeAlias = ct.Constant[bool]


@dataclass
class Case:
    """One tiling of one workload. Arrays are dense and only their shapes and types matter."""

    workload: str
    tiling: str
    kernel: Any
    grid: tuple[int, ...]
    args: dict[str, Any]
    # Floating-point operations; without them the workload is measured in bytes.
    flops: float = 0
    # Bytes moved, where that is not each array once.
    traffic: float = 0
    # For each array of indices, the number that they stay below.
    limits: dict[str, int] = field(default_factory=dict)
    hints: dict[str, int] = field(default_factory=dict)

    def name(self) -> str:
        return self.tiling + "".join(f"_{hint}{value}" for hint, value in self.hints.items())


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


def write(case: Case, root: Path) -> None:
    kernel = case.kernel.replace_hints(**case.hints) if case.hints else case.kernel
    constraints, buffers = [], {}
    args: list[tuple[str, Any]] = []
    for name, value in case.args.items():
        if isinstance(value, np.ndarray):
            constraints.append(constraint(value))
            buffers[name] = {"dtype": value.dtype.name, "shape": value.shape, "limit": case.limits.get(name)}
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
    cc.export_kernel(kernel, [signature], bytecode, gpu_code="sm_90", **options)

    folder = root / case.workload / case.name()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kernel.tilebc").write_bytes(bytecode.getvalue())
    traffic = case.traffic or sum(value.nbytes for value in case.args.values() if isinstance(value, np.ndarray))
    work = (case.flops, "TFLOP/s") if case.flops else (traffic, "TB/s")
    launch = {"grid": [*case.grid, 1, 1][:3], "args": args, "buffers": buffers, "work": work}
    (folder / "launch.json").write_text(json.dumps(launch) + "\n")
    assemble = ["--gpu-name", "sm_90", str(folder / "kernel.tilebc"), "-o", str(folder / "tileiras.cubin")]
    subprocess.run([NVIDIA_TOOLS / "tileiras", *assemble], check=True, timeout=300)
