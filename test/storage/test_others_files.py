"""Files that someone else put into a bundle, or into TMPDIR, stay there."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from detext import storage
from detext.cli.main import main
from test.support import ROOT


def publish(path, text, name="variables/weights"):
    with storage.publish(path, {}) as folder:
        storage.write_bytes(f"{folder}/{name}", text)


def files_in(folder):
    return {
        file.path.removeprefix(f"{folder}/"): storage.read_bytes(file.path) for file in storage.walk(folder)
    }


@pytest.mark.parametrize("store", ["tmp_path", pytest.param("s3", marks=pytest.mark.cluster)])
def test_a_bundle_is_replaced_and_removed_around_them(request, store):
    root = str(request.getfixturevalue(store))
    mine = {f"export/{name}": b"mine" for name in ("NOTES.md", "variables/notes", "deep/er/manifest.json")}
    publish(f"{root}/export", b"old", "variables/obsolete")
    for name, content in mine.items():
        storage.write_bytes(f"{root}/{name}", content)
    publish(f"{root}/export", b"new")
    found = files_in(root)
    assert found.pop("export/manifest.json") and found == mine | {"export/variables/weights": b"new"}
    storage.withdraw(f"{root}/export", [])
    assert files_in(root) == mine


@pytest.mark.parametrize("has_new", [False, True])
def test_they_come_back_from_the_spare_of_a_killed_writer(tmp_path, has_new):
    publish(f"{tmp_path}/export.spare", b"old")
    (tmp_path / "export.spare/notes").write_text("mine")
    if has_new:
        shutil.copytree(tmp_path / "export.spare", tmp_path / "export")
    publish(f"{tmp_path}/export", b"new")
    kept = {"export/notes", *["export/notes.old"] * has_new}
    assert set(files_in(str(tmp_path))) == {"export/manifest.json", "export/variables/weights", *kept}


def test_what_a_link_leads_to_is_left_alone(tmp_path):
    publish(f"{tmp_path}/kept", b"old")
    (tmp_path / "kept/notes").write_text("mine")
    before = files_in(f"{tmp_path}/kept")
    (tmp_path / "export").symlink_to("kept")
    publish(f"{tmp_path}/export", b"new")
    assert files_in(f"{tmp_path}/kept") == before


HOLDER = """
from detext import storage
with storage.scratch_folder() as folder:
    storage.write_bytes(folder + "/shard", b"data")
    print(folder, flush=True)
    input()
"""


def test_only_a_dead_processs_scratch_is_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    words = ["report", str(ROOT / "test/fixtures/format-1/cnn"), "--output_file", str(tmp_path / "page")]
    (tmp_path / "detext-mine").mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        folder = Path(holder.stdout.readline().decode().strip())
        shutil.copytree(folder.parent, tmp_path / "detext-copy")
        main(words)
        assert (folder / "shard").exists()
        holder.kill()
    with storage.scratch_folder() as own:
        assert not folder.parent.exists()
        main(words)
        assert Path(own).exists()
    assert {path.name for path in tmp_path.iterdir()} == {"detext-mine", "detext-copy", "page"}
