"""cuTile Python's private names that the bridge leans on. Importing this refuses a release that has moved one."""

import contextlib
import functools
import importlib
import inspect
import sys
from types import ModuleType
from typing import Any

import cuda.tile as ct

_TESTED = "1.6.0 and 1.9.0"

# Each name, with the parameters that it must take.
_NEEDED = {
    "_cext:get_compute_capability": (),
    "_cext:default_tile_context": (),
    "_cext:foreign_dtype_object_to_native": (),
    "_cext:_benchmark": (),
    "_cext:_export_ipc_benchmark_payload": (),
    "_compile:compile_tile": ("bytecode_version", "return_bytecode", "return_cubin"),
    "_compile:CompilationResult": ("bytecode",),
    "_compile:_CompilerBinary": ("path", "bin_path", "ld_path", "pass_cuda_home_var"),
    "_compile:_find_compiler_bin": (),
    "_compile:_get_compiler_version_string.cache_clear": (),
    "_compile:_get_max_supported_bytecode_version": ("temp_dir", "allow_dev"),
    "_compile:_SUPPORTED_VERSIONS": (),
    "_compile:get_sm_arch.cache_clear": (),
    "_compiler_options:CompilerOptions.opt_level_for_target": (),
    "_execution:kernel._compile": ("signature", "context", "compute_capability"),
    "_annotated_function:AnnotatedFunction": ("pyfunc", "parameter_annotations"),
    "_annotated_function:LeafAnnotationNode": ("constant", "scalar", "array", "list"),
    "_annotated_function:HomogeneousTupleNode": ("each",),
    "_annotated_function:HeterogeneousTupleNode": ("items",),
    "_exception:TileCompilerExecutionError": (),
    "_exception:Loc.unknown": (),
    "compilation:ArrayConstraint": ("index_dtype", "shape_constant", "stride_constant", "alias_groups"),
    "compilation:CallingConvention.cutile_python_v2": (),
}


def _module(name: str) -> Any:
    return importlib.import_module(f"cuda.tile.{name}")


def _is_there(path: str, parameters: tuple[str, ...]) -> bool:
    module, _, names = path.partition(":")
    try:
        found = functools.reduce(getattr, names.split("."), _module(module))
        return not parameters or set(parameters) <= set(inspect.signature(found).parameters)
    except (ImportError, AttributeError, TypeError, ValueError):
        return False


if _moved := [f"cuda.tile.{path.replace(':', '.')}" for path, takes in _NEEDED.items() if not _is_there(path, takes)]:
    raise ImportError(
        f"tegula cannot work with cuTile Python {getattr(ct, '__version__', '(unknown)')}, which lacks or has changed "
        f"{', '.join(_moved)}. It is tested with {_TESTED}: install one of those, or use `tegula shim`."
    )

annotations, cext, compilation, compiler, exception = map(
    _module, ("_annotated_function", "_cext", "compilation", "_compile", "_exception")
)


def _rebind(name: str, old: object, new: object) -> None:
    for module in list(sys.modules.values()):
        # Asking a lazy module for an attribute would load it.
        if issubclass(type(module), ModuleType):
            names = object.__getattribute__(module, "__dict__")
            if names.get(name) is old:
                names[name] = new


def replace(changes: contextlib.ExitStack, module: object, name: str, new: object) -> None:
    """Replaces a function of `module` until `changes` is closed, also where `from module import name` has put it."""
    old = getattr(module, name)
    _rebind(name, old, new)
    changes.callback(_rebind, name, new, old)
