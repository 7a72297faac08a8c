"""How to ask each library for an array's memory and a stream's handle. The extension module calls these."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ._errors import ArgumentError

# What DLPack calls the default stream, since it leaves 0 undefined.
_LEGACY_STREAM = 1
_DLPACK_GPUS = (2, 13)


class Description(NamedTuple):
    address: int
    dtype: str
    shape: Sequence[int]
    byte_strides: Sequence[int] | None
    on_gpu: bool
    writable: bool
    owner: object


def _describe(interface: Mapping[str, Any], dtype: np.dtype[Any], on_gpu: bool, owner: object) -> Description:
    address, read_only = interface["data"]
    name = dtype.name if dtype.isnative else f"byte-swapped {dtype.name}"
    return Description(address or 0, name, interface["shape"], interface.get("strides"), on_gpu, not read_only, owner)


def _from_numpy(array: np.ndarray[Any, Any], stream: int | None) -> Description:
    # Neither DLPack nor the buffer protocol takes the types of `ml_dtypes` out of NumPy.
    return _describe(array.__array_interface__, array.dtype, False, array)


def _from_dlpack(array: Any, stream: int | None) -> object:
    on_gpu = stream is not None and array.__dlpack_device__()[0] in _DLPACK_GPUS
    options = {"stream": stream or _LEGACY_STREAM} if on_gpu else {}
    try:
        return array.__dlpack__(max_version=(1, 0), **options)
    except TypeError:
        return array.__dlpack__(**options)


def _from_anything(array: Any, stream: int | None) -> Description | None:
    if interface := getattr(array, "__cuda_array_interface__", None):
        return _describe(interface, np.dtype(interface["typestr"]), True, array)
    try:
        view = memoryview(array)
    except TypeError:
        return None
    return _from_numpy(np.asarray(view), stream)


@functools.cache
def exchange_for(kind: type) -> object:
    """The capsule of PyTorch's C functions for DLPack, if it has them. Other libraries' work needs ordering first."""
    torch = sys.modules.get("torch")
    return getattr(kind, "__dlpack_c_exchange_api__", None) if torch and issubclass(kind, torch.Tensor) else None


@functools.cache
def exporter_for(kind: type) -> Callable[[Any, int | None], object]:
    """A function of an object and the launch's stream. It gives a DLPack capsule, a `Description`, or `None`."""
    torch = sys.modules.get("torch")
    if torch and issubclass(kind, torch.Tensor):
        # Ten times as fast as `__dlpack__`, which also refuses a tensor that requires a gradient.
        to_dlpack = torch.utils.dlpack.to_dlpack
        return lambda tensor, stream: to_dlpack(tensor)
    if issubclass(kind, np.ndarray):
        return _from_numpy
    if issubclass(kind, np.generic):
        return lambda scalar, stream: None
    return _from_dlpack if hasattr(kind, "__dlpack__") else _from_anything


def stream_handle(stream: Any) -> int:
    """Of a stream of CuPy, Numba or `cuda.core`, or a `CUstream` of `cuda.bindings`."""
    if hasattr(stream, "ptr"):
        return int(stream.ptr)
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if hasattr(stream, "__int__"):
        return int(stream)
    raise ArgumentError(f"a `{type(stream).__name__}` is no CUDA stream: pass a framework's stream, or its handle")
