import subprocess
import sys

import pytest

from detext.args.flag import flags_of
from detext.cli.commands import COMMANDS
from detext.cli.main import main
from test.support import ROOT

# Runs a module as `python -m` does, and ends by printing the slow libraries that it loaded.
WATCH_IMPORTS = """
import runpy, sys
try:
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
finally:
    print("loaded:", sorted({"tensorflow", "keras", "numpy", "pyarrow"} & set(sys.modules)))
"""


def python(*words):
    argv = [sys.executable, "-X", "utf8", *words]
    return subprocess.run(argv, capture_output=True, encoding="utf-8", cwd=ROOT, timeout=120)


@pytest.mark.parametrize(
    ("line", "status", "answer"),
    [
        ("detext --help", 0, "Usage: detext COMMAND"),
        ("detext train --help", 0, "--learning_rate"),
        ("detext.run_detext --help", 0, "--learning_rate"),
        ("detext.run_detext --train_file a --out_dir b --max_ln 8", 2, "Did you mean --max_len?"),
        ("detext train --train_file a --out_dir b --pmetric ndgc", 2, "Did you mean ndcg?"),
        ("detext predict --model_dri a", 2, "Did you mean --model_dir?"),
    ],
)
def test_help_and_mistakes_do_not_wait_for_tensorflow(line, status, answer):
    done = python("-c", WATCH_IMPORTS, *line.split())
    assert done.returncode == status and "Traceback" not in done.stderr
    assert answer in (done.stderr if status else done.stdout)
    assert done.stdout.endswith("loaded: []\n")


@pytest.mark.parametrize("name", COMMANDS)
def test_help_lists_each_flag_once(name, capsys):
    main([name, "-h"])
    lines = capsys.readouterr().out.splitlines()
    listed = [line.split()[0][2:] for line in lines if line.startswith("  --")]
    assert sorted(listed) == sorted(flags_of(COMMANDS[name].arguments))


def test_training_help_starts_with_the_ten_usual_flags(capsys):
    main(["train", "--help"])
    title, *lines = capsys.readouterr().out.split("\n\n")[2].splitlines()
    listed = [line.split()[0] for line in lines if line.startswith("  --")]
    assert title == "Most runs need only these:" and len(listed) == 10
    assert listed[:5] == ["--train_file", "--out_dir", "--dev_file", "--test_file", "--corpus_file"]


def test_help_shows_groups_choices_and_defaults(capsys):
    main(["train", "--help"])
    text = " ".join(capsys.readouterr().out.split())
    assert "Usage: detext train --train_file PATH --out_dir PATH [flags]" in text
    assert "Optimizer: --optimizer sgd|adam|adamw|lamb The update rule. Default: adamw." in text


def test_the_flag_reference_is_current():
    written = (ROOT / "docs/flags.md").read_text(encoding="utf-8")
    assert written == python("-m", "detext.cli.help").stdout, "Run python -m detext.cli.help > docs/flags.md"
