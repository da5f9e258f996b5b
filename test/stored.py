"""Helpers for tests on a copy of the runs in fixtures/format-1."""

import shutil
from pathlib import Path

import pytest

from detext import DetextArg, run_detext
from detext.cli.main import main
from test.support import ROOT


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Makes a copy of the fixtures the working folder."""
    monkeypatch.chdir(shutil.copytree(ROOT / "test/fixtures/format-1", tmp_path / "stored"))


def contents(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def put(name, content="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(content)


def resume(*flags, steps=2):
    """Resumes the stored run `cnn`, which has taken 2 steps."""
    argv = ["@cnn.flags", "--resume_training", f"--num_train_steps={steps}", "--learning_rate=0.3", *flags]
    return run_detext(DetextArg.__from_argv__(argv))


def refusal(words, capsys):
    """Returns the message of a command that must end with status 2 and change no file."""
    before = contents()
    with pytest.raises(SystemExit) as ended:
        main(words.split())
    assert ended.value.code == 2 and contents() == before
    return capsys.readouterr().err
