"""Follows the worked example of docs/architecture.md, in a copy of the package."""

import json
import re
import shutil

import pytest

from test.support import ROOT, SAMPLES, code_in, command

PAGE = "docs/architecture.md"


@pytest.mark.slow
def test_a_loss_and_an_encoder_take_their_own_code_and_one_line_each(tmp_path):
    shutil.copytree(ROOT / "detext", tmp_path / "detext")
    (tmp_path / "data_samples").symlink_to(SAMPLES)
    *blocks, (_, train), (_, evaluate) = code_in(PAGE)
    for _, block in blocks:
        path, _, code = block.removeprefix("# ").partition("\n")
        with (tmp_path / path).open("a") as file:
            file.write(code)
    registry = tmp_path / "detext/registry.py"
    for table, line in re.findall(r"^ (\w+ = Registry\(\n)\+(.*\n)", (ROOT / PAGE).read_text(), re.MULTILINE):
        registry.write_text(registry.read_text().replace(table, table + line))

    command(*train, cwd=tmp_path)  # `python -m` takes the package from its working folder.
    assert json.loads(command(*evaluate, "--json", cwd=tmp_path).stdout)["ndcg@10"] > 0.9
