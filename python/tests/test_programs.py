"""The ways in that need no edit, and whatever else takes a process of its own."""

import re
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from support import finish, scale

FILL = """
import cuda.tile as ct
import numpy as np

@ct.kernel
def fill(out):
    ct.store(out, 0, ct.full(4, 7, ct.int32))

def run(blocks):
    out = np.zeros(4, np.int32)
    ct.launch(None, (blocks,), fill, (out,))
    return out.tolist()
"""


def test_the_readmes_example_runs(python):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    assert finish(python(re.search(r"```python\n(.*?)```", readme, re.S)[1])) == "[0. 1. 4. 9.]\n"


def test_installing_and_importing_change_nothing(python):
    script = """
        import sys, tegula.cutile
        assert "cuda.tile" not in sys.modules
        import cuda.tile as ct
        print(ct.launch)
    """
    assert "built-in function" in finish(python(script))


def test_python_m_tegula_runs_a_script_and_its_children(python):
    script = (
        FILL
        + """
if __name__ == "__main__":
    import multiprocessing, sys
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(sys.argv, run(1), pool.apply(run, [1]))
    sys.exit(3)
"""
    )
    output = finish(python(script, "-m", "tegula", "--device", "emu", "script.py", "--device", "-m"), status=3)
    assert output == "['script.py', '--device', '-m'] [7, 7, 7, 7] [7, 7, 7, 7]\n"


def test_python_m_tegula_checks_unless_told_not_to(python):
    script = FILL + "print(run(2))"
    traceback = finish(python(script, "-m", "tegula", "--device=cpu", "-m", "script"), status=1)
    assert re.search(r'script.py", line 7, in fill\n +ct.store.*\ntegula.KernelError: .*races', traceback)
    assert finish(python(script, "-m", "tegula", "--device=cpu", "--no-check", "script.py")) == "[7, 7, 7, 7]\n"
    assert "none of auto" in finish(python(script, "-m", "tegula", "--device=gpu", "script.py"), status=2)


def test_a_programs_own_options_hold_under_python_m_tegula(python):
    script = "import tegula.cutile\ntegula.cutile.enable(device='cpu', check=False)" + FILL + "print(run(2))"
    assert finish(python(script, "-m", "tegula", "--device=cpu", "script.py")) == "[7, 7, 7, 7]\n"


def test_the_users_own_sitecustomize_still_runs(python, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("print('own')")
    assert finish(python("", "-m", "tegula", "script.py", PYTHONPATH=str(tmp_path / "own"))) == "own\n" * 2


def test_pytest_takes_a_device(pytester):
    pytester.makeconftest("from cuda.tile._compile import get_sm_arch\nassert get_sm_arch() == 'sm_80'")
    pytester.makepyfile(FILL + "def test_one():\n    assert run(1) == [7] * 4\ndef test_two():\n    run(2)")
    result = pytester.runpytest_subprocess("--tegula=cpu", "--tegula-arch=sm_80")
    result.assert_outcomes(passed=1, failed=1)
    again = pytester.run(sys.executable, "-m", "tegula", "--arch=sm_80", "--device=cpu", "-m", "pytest")
    again.assert_outcomes(passed=1, failed=1, warnings=0)
    result.stdout.fnmatch_lines(["tegula *: cuTile Python runs on cpu", ">*ct.store(out, 0*", "E *races*"])


@pytest.mark.parametrize("device", ["cpu", "emu"])
def test_ctrl_c_stops_an_endless_kernel(python, device):
    script = (
        FILL
        + f"""
import signal, tegula.cutile
signal.signal(signal.SIGINT, signal.default_int_handler)
tegula.cutile.enable(device="{device}")

@ct.kernel
def endless(flag):
    ct.printf("started\\n")
    while ct.atomic_add(flag, 0, 0).item() == 0:
        pass

try:
    ct.launch(None, (1,), endless, (np.zeros(1, np.int32),))
except KeyboardInterrupt:
    print("stopped", run(1))
"""
    )
    process = python(script, "-u", "script.py")
    assert process.stdout.readline() == "started\n"
    process.send_signal(signal.SIGINT)
    assert finish(process) == "stopped [7, 7, 7, 7]\n"


def test_a_cutile_that_has_moved_a_name_is_refused(python):
    script = """
        import cuda.tile as ct, cuda.tile._compile, tegula.cutile
        del cuda.tile._compile._find_compiler_bin
        try:
            tegula.cutile.enable(device="cpu")
        except ImportError as error:
            print(error, ct.launch)
    """
    assert re.search("lacks or has changed cuda.tile._compile._find_compiler_bin.*built-in", finish(python(script)))


def test_the_command_is_installed_and_writes_a_shim_that_works(tmp_path):
    def run(*words):
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    command = Path(sysconfig.get_path("scripts")) / "tegula"
    (tmp_path / "k.mlir").write_text(scale())
    assert ".entry scale" in run(command, "compile", "k.mlir", "--arch", "sm_90").stdout
    assert (run(command, "verify", "missing").returncode, run(command, "frobnicate").returncode) == (1, 2)
    run(command, "shim", "bin")
    assert "mulf" in run("bin/tileirdisasm", "k.mlir").stdout
