"""Runs cuTile's front end up to its bytecode, and tegula from there."""

import contextlib
from collections.abc import Iterator
from typing import Any

from .. import _core
from .._errors import CompileError
from ._private import compiler, exception


class CutileCompileError(CompileError, exception.TileCompilerExecutionError):  # type: ignore[name-defined,misc]
    """Also an error of cuTile's own kind, which autotuners catch to pass over a configuration."""

    compiler_flags, compiler_version = "", f"tegula {_core.__version__}"

    def __init__(self, message: str) -> None:
        self.args, self.message, self.loc = (message,), message, exception.Loc.unknown()

    def __str__(self) -> str:
        return self.message


@contextlib.contextmanager
def as_cutile_errors() -> Iterator[None]:
    try:
        yield
    except CompileError as error:
        both = CutileCompileError(str(error))
        both.filename, both.lineno = error.filename, error.lineno
        raise both.with_traceback(error.__traceback__) from None


def to_module(kernel: Any, signature: Any, arch: str, context: Any, version: Any = None) -> tuple[_core.Module, int]:
    """The kernel's Tile IR, and the optimisation level that it asks for."""
    function, options = kernel._annotated_function, kernel._compiler_options
    result = compiler.compile_tile(
        function, (signature,), arch, options, context, version, return_bytecode=True, return_cubin=False
    )
    return _core.Module(function.pyfunc.__name__, bytes(result.bytecode)), options.opt_level_for_target(arch)


def newest_bytecode_version(temp_dir: str = "", allow_dev: bool = False) -> Any:
    return max(version for version in compiler._SUPPORTED_VERSIONS if version.as_string() in _core.BYTECODE_VERSIONS)
