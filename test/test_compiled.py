"""When numba is imported, and where it keeps its work. Each case needs a process of its own."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

MODULE = """
import os, sys
import numpy as np
from detext.compiled import compiled, helper, warming_up

@helper
def square(value):
    return value * value

@compiled
def squares(values):
    total = 0
    for value in values:
        total += square(value)
    return total

def is_compiled(count):
    \"""Machine code returns Python's int, and the interpreter NumPy's.\"""
    total = squares(np.arange(count))
    assert total == (count - 1) * count * (2 * count - 1) // 6
    return type(total) is int
"""


def run(folder, code, **environment):
    (folder / "loops.py").write_text(MODULE)
    environment = {name: os.environ[name] for name in os.environ.keys() - {"NUMBA_CACHE_DIR"}} | environment
    command = [
        sys.executable,
        "-B",
        "-c",
        f"import sys; sys.path.insert(0, {str(folder)!r})\nfrom loops import *\n{code}",
    ]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_small_input_imports_no_numba_and_a_large_one_waits_for_it(tmp_path):
    run(tmp_path, "assert not is_compiled(10) and 'numba' not in sys.modules and is_compiled(300_000)")
    assert list(tmp_path.glob("__pycache__/loops.squares*.nbc"))


def test_warming_up_compiles_though_no_folder_can_be_written_to(tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # Unlike a permission, a file in a folder's place stops root too.
    code = "with warming_up(200): is_compiled(10)\nassert is_compiled(10)"
    run(tmp_path, code, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_fork_gets_the_machine_code_that_was_under_way(tmp_path):
    code = """
with warming_up(0): is_compiled(10)
if not os.fork(): os._exit(0 if is_compiled(10) else 1)
assert os.wait()[1] == 0"""
    run(tmp_path, code, PYTHONWARNINGS="ignore::DeprecationWarning")


def test_the_tests_notice_a_compiled_loop_that_leaves_its_array(tmp_path):
    code = """
@compiled
def past_the_end(values):
    return values[len(values)]
try: past_the_end(np.arange(300_000))
except IndexError: pass
else: sys.exit("No error.")"""
    run(tmp_path, code)
