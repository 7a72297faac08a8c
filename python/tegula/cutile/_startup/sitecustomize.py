"""Python runs this at its start under `python -m tegula` and `pytest --tegula`: see `tegula.cutile._inherit`."""

import importlib.machinery
import importlib.util
import os
import sys

sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]

# The one that this hides still runs.
if (_hidden := importlib.machinery.PathFinder.find_spec(__name__)) and _hidden.loader:
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))

# A program may start another Python, which has no tegula.
if (_found := importlib.util.find_spec("tegula")) and _found.origin:
    from tegula.cutile._inherit import enable_on_import

    enable_on_import()
