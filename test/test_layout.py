"""The borders between packages, as a process meets them. import-linter checks them in the source."""

import pkgutil
import subprocess
import sys

import pytest

import detext
from detext import registry
from detext.args.flag import flags_of
from test.support import ROOT, SAMPLES

WITHOUT_TENSORFLOW = [
    "args",
    "cli",
    "evaluation",
    "features",
    "inference",
    "ingest",
    "pretrained",
    "report",
    "server",
    "spec",
    "storage",
    "trained_model",
    "run_detext",
]
TABLES = {name: table for name, table in vars(registry).items() if isinstance(table, registry.Registry)}


def run_without_tensorflow(code):
    blocked = "import sys; sys.modules.update(tensorflow=None, tensorflow_text=None, keras=None)"
    return subprocess.run(
        [sys.executable, "-c", f"{blocked}\n{code}"], capture_output=True, text=True, cwd=ROOT
    )


def test_the_light_packages_import_without_tensorflow():
    modules = [one.name for one in pkgutil.walk_packages(detext.__path__, "detext.")]
    light = [name for name in modules if name.split(".")[1] in WITHOUT_TENSORFLOW]
    assert {name.split(".")[1] for name in light} == set(WITHOUT_TENSORFLOW)
    light.remove("detext.inference.tensorflow_backend")
    done = run_without_tensorflow(f"import {', '.join(light)}\nprint('imported')\nimport detext.model.ranker")
    assert done.stdout == "imported\n", done.stderr
    assert "ModuleNotFoundError" in done.stderr  # So the block does work.


def test_convert_and_report_run_without_tensorflow(tmp_path):
    commands = [
        ["convert", str(SAMPLES / "dev.jsonl"), "--output_dir", str(tmp_path / "records")],
        ["report", "test/fixtures/format-1/cnn", "--output_file", str(tmp_path / "page.html")],
    ]
    done = run_without_tensorflow(f"from detext.cli.main import main\nlist(map(main, {commands!r}))")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "records/part-00000.tfrecord").exists() and (tmp_path / "page.html").exists()


@pytest.mark.parametrize("table", TABLES)
def test_each_line_of_a_table_names_a_part_of_its_own(table):
    parts = list(TABLES[table].values())
    assert len(set(map(id, parts))) == len(parts) > 0
    assert len(set(map(type, parts))) == 1


@pytest.mark.parametrize(
    ("flag", "table"),
    [
        ("input_format", "FORMATS"),
        ("ftr_ext", "ENCODERS"),
        ("emb_sim_func", "INTERACTIONS"),
        ("ltr_loss_fn", "RANKING_LOSSES"),
        ("teacher_loss", "TEACHER_LOSSES"),
    ],
)
def test_a_flag_offers_the_parts_in_its_table(flag, table):
    assert set(flags_of(detext.DetextArg)[flag].choices) - {"lexical"} == set(TABLES[table])
