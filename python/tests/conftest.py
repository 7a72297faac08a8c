import os
import subprocess
import sys
import textwrap

import pytest
import tegula.cutile

pytest_plugins = ["pytester"]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGULA_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def cpu():
    tegula.cutile.enable(device="cpu")
    yield
    tegula.cutile.disable()


@pytest.fixture(params=["cpu", "emu"])
def device(request):
    tegula.cutile.enable(device=request.param)
    yield request.param
    tegula.cutile.disable()


@pytest.fixture
def python(tmp_path):
    """Starts Python in a folder that holds `script` as script.py."""

    def start(script, *words, **variables):
        (tmp_path / "script.py").write_text(textwrap.dedent(script))
        return subprocess.Popen(
            [sys.executable, *(words or ["script.py"])],
            cwd=tmp_path,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start
