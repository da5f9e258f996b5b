"""A killed or doubled command loses nothing and blocks nothing, and others' files in its folder are safe."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from detext import DetextError, load_model, storage
from detext.cli.main import main
from test.storage.conftest import dummy_keys, s3, s3_api, s3_server  # noqa: F401
from test.stored import put, refusal, stored  # noqa: F401
from test.support import SAMPLES

pytestmark = pytest.mark.usefixtures("stored")

EXPORT = "export --model_dir cnn --format onnx --output_dir out"
# Runs a command, which is killed or pauses once it has moved its first file into `out`.
HALFWAY = """
import os, sys
from detext.cli.main import main

def rename(source, target, rename=os.rename):
    rename(source, target)
    if os.path.dirname(target) == "out":
        os.rename = rename
        print("halfway", flush=True)
        input()

os.rename = rename
main(sys.argv[1:])
"""


def halfway(words):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    process = subprocess.Popen([sys.executable, "-c", HALFWAY, *words.split()], text=True, **pipes)
    assert process.stdout.readline() == "halfway\n"
    return process


@pytest.mark.slow
def test_a_second_export_is_refused_until_the_first_is_killed(capsys):
    with halfway(EXPORT) as first:
        assert "Another command is writing --output_dir out" in refusal(EXPORT, capsys)
        first.kill()
    put("out/.detext.partial/files/.tmpd48FFC")
    put("out/notes.txt")
    assert "is not empty" in refusal(EXPORT, capsys)
    os.remove("out/notes.txt")
    main(EXPORT.split())
    listed = json.loads(Path("out/manifest.json").read_text())["files"]
    assert {*os.listdir("out")} == {"manifest.json", *listed} and list(
        load_model("out").predict("data.jsonl")
    )
    assert "is not empty" in refusal(EXPORT, capsys)


@pytest.mark.slow
def test_half_a_conversion_is_not_taken_for_data_and_is_done_again(capsys):
    words = f"convert {SAMPLES / 'dev.jsonl'} --output_dir out --split 1 1"
    with halfway(words.replace("--split 1 1", "--split 1 1 1")) as first:
        first.kill()
    put("out/dev/part-00000.tfrecord", "")  # As on a store to which the shards go one by one.
    for path in ("out", "out/dev", "out/dev/part-*"):
        assert "out is only partly written" in refusal(f"convert {path} --output_dir other", capsys)
    main(words.split())
    assert sorted(os.listdir("out")) == ["_flags", "_manifest.json", "dev", "train"]


def test_a_failed_command_leaves_no_folder(capsys):
    assert "holds no export" in refusal(f"{EXPORT}/deeper --model_dir nowhere", capsys)
    assert not Path("out").exists()


def test_a_file_that_appears_meanwhile_is_not_replaced():
    with pytest.raises(DetextError, match="not empty any more"), storage.output_folder("out") as staging:
        put(f"{staging}/README.md", "ours")
        put("out/README.md")
    assert os.listdir("out") == ["README.md"] and Path("out/README.md").read_text() == "mine"


@pytest.mark.cluster
def test_a_remote_folder_is_taken_over_from_a_killed_command(s3):  # noqa: F811
    for name, content in {".detext.partial/names": b"old/a\nold/b", "old/a": b"half"}.items():
        storage.write_bytes(f"{s3}/out/{name}", content)
    with storage.output_folder(f"{s3}/out") as staging:
        put(f"{staging}/new/a")
        with pytest.raises(DetextError, match="Another command"), storage.output_folder(f"{s3}/out"):
            pass
    assert [file.path for file in storage.walk(f"{s3}/out")] == [f"{s3}/out/new/a"]


def test_of_two_writers_of_one_file_only_one_succeeds():
    first = storage.writing("vectors")
    first.__enter__().write(b"the first, and longer")
    with storage.writing("vectors") as second:
        second.write(b"the second")
        with pytest.raises(DetextError, match="another command has begun to write it"):
            first.__exit__(None, None, None)
    assert Path("vectors").read_bytes() == b"the second"
