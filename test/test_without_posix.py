"""The light install's commands use nothing that Windows lacks.

This removes such modules and names on Linux. It cannot show how Windows treats paths and open files.
"""

import os
import subprocess

import pytest

from detext import load_model
from test.server.servers import serving
from test.support import ROOT, command, read_jsonl

pytestmark = pytest.mark.slow

# The libraries choose their code by sys.platform, so they are imported while Linux is still whole.
SITE = """
import asyncio, filelock, numpy, onnxruntime, prometheus_client, pyarrow, rich.console, tempfile, uvicorn
import os, select, signal, socket, sys

for module in ("fcntl", "grp", "pwd", "resource", "termios"):
    sys.modules[module] = None
for module, names in {
    os: "fork register_at_fork getuid getpgid killpg sched_getaffinity sysconf uname statvfs "
    "O_DIRECTORY O_NOFOLLOW",
    signal: "SIGHUP SIGKILL SIGPIPE SIGUSR1 SIGALRM SIGQUIT alarm setitimer pthread_sigmask",
    select: "poll",
    socket: "SO_REUSEPORT",
}.items():
    for name in names.split():
        delattr(module, name)
"""
DATA = ROOT / "test/fixtures/format-1-kinds/lists.jsonl"


@pytest.fixture
def export(tmp_path, monkeypatch):
    """A stored ONNX export. The processes that the test starts lack what Windows lacks."""
    subprocess.run(["tar", "-xf", ROOT / "test/fixtures/format-5/onnx.tar.xz", "-C", tmp_path], check=True)
    (tmp_path / "sitecustomize.py").write_text(SITE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return tmp_path / "onnx/bidirectional_lstm"


def test_convert_and_predict(export, tmp_path):
    records, scores = tmp_path / "records", tmp_path / "scores.jsonl"
    command("convert", "--input_file", DATA, "--output_dir", records)
    done = command("predict", "--model_dir", export, "--input_file", DATA, "--output_file", scores)
    assert "sitecustomize" not in done.stderr and list(records.glob("*.tfrecord"))
    assert read_jsonl(scores) == [pytest.approx(row) for row in load_model(export).predict(DATA)]


def test_serve(export, tmp_path):
    with serving(tmp_path, export) as server:
        assert server.health()["status"] == "ok" and "sitecustomize" not in server.log
