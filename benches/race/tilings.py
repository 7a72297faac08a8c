"""What a set's `kernels.py` uses to declare its workloads and their tilings."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import cuda.tile as ct

Array: TypeAlias = Any
Tile: TypeAlias = Any
Int: TypeAlias = ct.Constant[int]
Bool: TypeAlias = ct.Constant[bool]

MULTIPROCESSORS = 132
ZERO = ct.PaddingMode.ZERO
WIDE, TWO = {"num_worker_warps": 8}, {"occupancy": 2}


@dataclass
class Tiling:
    """One launch of a workload. Arrays are dense, and only their shapes and types matter."""

    name: str
    kernel: Any
    grid: tuple[int, ...]
    args: dict[str, Any]


Tilings: TypeAlias = Iterator[Tiling]
WORKLOADS: dict[str, Callable[[], Tilings]] = {}


def workload(tilings: Callable[..., Tilings]) -> Callable[..., Tilings]:
    """Registers a workload under the function's name. Its parameters' defaults are the sizes raced."""
    WORKLOADS[tilings.__name__] = tilings
    return tilings


def workloads(**sizes: tuple[Any, ...]) -> Callable[[Callable[..., Tilings]], None]:
    """Registers a workload under each name, with those arguments."""
    return lambda tilings: WORKLOADS.update({name: partial(tilings, *args) for name, args in sizes.items()})


def tiling(kernel: Any, grid: tuple[int, ...], common: dict[str, Any], hints: dict[str, int], **sizes: int) -> Tiling:
    """One launch, named after `sizes` and `hints`. `common` has the arguments that all tilings share."""
    name = "_".join(f"{key.lower()}{int(value)}" for key, value in (sizes | hints).items())
    code, args = kernel._pyfunc.__code__, common | sizes
    ordered = {parameter: args[parameter] for parameter in code.co_varnames[: code.co_argcount]}
    return Tiling(name, kernel.replace_hints(**hints) if hints else kernel, grid, ordered)
