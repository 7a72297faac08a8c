"""Exceptions that point at the user's own line."""

import ast
import linecache
import re
from collections.abc import Sequence
from types import TracebackType


class Error(Exception):
    """Any failure of tegula's. `filename` and `lineno` are the kernel's line that is at fault, if one is."""

    __module__ = "tegula"
    filename: str | None = None
    lineno: int | None = None


class CompileError(Error):
    """A module cannot be read, does not verify, or cannot be compiled for the target."""

    __module__ = "tegula"


class ArgumentError(Error, TypeError, ValueError):
    """An argument, a grid or an option is wrong. Nothing was launched."""

    __module__ = "tegula"


class KernelError(Error):
    """A kernel went wrong on `cpu` or `emu`: a race, an access out of bounds, a failed assert and the like."""

    __module__ = "tegula"


class DriverError(Error, RuntimeError):
    """The GPU or its driver is missing, or refused a call."""

    __module__ = "tegula"


Position = tuple[str, int]


def _paragraph(message: str, position: Position | None) -> str:
    if position is None:
        return message
    line = linecache.getline(*position).strip()
    return f"{position[0]}:{position[1]}: {message}" + (f"\n    {line}" if line else "")


def _traceback_at(filename: str, lineno: int) -> TracebackType | None:
    """One frame at a line that Python never ran, so that tracebacks and pytest show the kernel's source."""
    line = linecache.getline(filename, lineno).rstrip().encode()
    statement = ast.parse("raise LookupError")
    for node in ast.walk(statement):
        if isinstance(node, ast.stmt | ast.expr):
            node.lineno = node.end_lineno = lineno
            node.col_offset, node.end_col_offset = len(line) - len(line.lstrip()), len(line)
    definitions = (re.match(r"\s*def (\w+)", text) for text in reversed(linecache.getlines(filename)[:lineno]))
    name = next((found[1] for found in definitions if found), "<kernel>")
    try:
        exec(compile(statement, filename, "exec").replace(co_name=name), {})
    except LookupError as raised:
        return raised.__traceback__.tb_next if raised.__traceback__ else None
    return None


def make(kind: str, parts: Sequence[tuple[str, Position | None]]) -> Error:
    """The exception for a diagnostic of the extension module: an error, and then its notes."""
    error: Error = globals()[kind]("\nnote: ".join(_paragraph(*part) for part in parts))
    position = parts[0][1]
    if position is not None:
        error.filename, error.lineno = position
        if error.filename.endswith(".py") and linecache.getline(*position):
            error.__traceback__ = _traceback_at(*position)
    return error
