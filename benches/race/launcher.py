"""Launches PTX or a cubin as any tile kernel is: its own parameters, block (1, 1, 1), no dynamic shared memory."""

import ctypes
from typing import Any

import torch
from cuda.bindings import driver

C_TYPES: dict[str, Any] = {"ptr": ctypes.c_uint64, "i32": ctypes.c_int32, "f32": ctypes.c_float}


def checked(reply: tuple[Any, ...]) -> Any:
    if reply[0] != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(reply[0].name)
    return reply[-1]


def allocate(specs: dict[str, Any]) -> dict[str, torch.Tensor]:
    def fill(dtype: torch.dtype, shape: list[int], limit: int | None) -> torch.Tensor:
        if limit and limit >= shape[0]:
            return torch.randperm(limit, device="cuda")[: shape[0]].to(dtype)
        if limit:
            return torch.randint(limit, shape, device="cuda").sort().values.to(dtype)
        return (torch.randn(shape, device="cuda") * (1 if dtype.is_floating_point else 20)).to(dtype)

    return {name: fill(getattr(torch, spec["dtype"]), spec["shape"], spec["limit"]) for name, spec in specs.items()}


class Kernel:
    def __init__(self, image: bytes, launch: dict[str, Any], buffers: dict[str, torch.Tensor]) -> None:
        self.module = checked(driver.cuModuleLoadData(image + b"\0"))
        self.function = checked(driver.cuModuleGetFunction(self.module, b"kernel"))
        self.grid = launch["grid"]
        self.values = [
            C_TYPES[kind](buffers[value].data_ptr() if kind == "ptr" else value) for kind, value in launch["args"]
        ]
        self.parameters = (ctypes.c_void_p * len(self.values))(*map(ctypes.addressof, self.values))

    def __call__(self) -> None:
        stream = torch.cuda.current_stream().cuda_stream
        checked(
            driver.cuLaunchKernel(self.function, *self.grid, 1, 1, 1, 0, stream, ctypes.addressof(self.parameters), 0)
        )


def seconds(call: Any, repeats: int) -> float:
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    call()
    start.record()
    for _ in range(repeats):
        call()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) / repeats / 1e3
