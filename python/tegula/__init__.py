"""A compiler, interpreter and checker for CUDA Tile IR.

    module = tegula.read(Path("kernel.tilebc"))
    print(module.compile("sm_90").ptx)
    module.load("cpu")["add"].launch((8,), [x, y, out, len(x)])

To run cuTile Python on it, see `tegula.cutile`.

PYTEST_DONT_REWRITE: pytest would warn that this was imported before it, as it is under `--tegula` in a worker.
"""

from ._core import Kernel, __version__
from ._errors import ArgumentError, CompileError, DriverError, Error, KernelError
from ._explanation import EntryExplanation, Explanation, Note, Report
from ._module import Compiled, Module, load, read
from ._overrides import Overrides

__all__ = [
    "ArgumentError",
    "CompileError",
    "Compiled",
    "DriverError",
    "EntryExplanation",
    "Error",
    "Explanation",
    "Kernel",
    "KernelError",
    "Module",
    "Note",
    "Overrides",
    "Report",
    "__version__",
    "load",
    "read",
]
