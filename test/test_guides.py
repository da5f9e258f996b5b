"""Runs the commands and the Python that the README and the guides show. Only the trainings are cut short."""

import json
import re
import shlex
import subprocess

import pytest

from data_samples.generate import generate_shop
from detext.cli.main import main
from test.server.servers import serving
from test.support import ROOT, SAMPLES, code_in

pytestmark = pytest.mark.xdist_group("guides")

# In this order, because a guide may use an earlier one's run. The cluster tests cover the run scripts.
GUIDES = ["data", "catalogues", "formats", "report", "serving", "onnx", "api"]
GUIDES += ["clicks", "teachers", "improving"]
BRIEF = ["--num_train_steps=10", "--num_eval_rounds=1"]
FEWER = {"--num_folds": ["--num_folds=2", "--noreport"], "--num_trials": ["--num_trials=1", "--noreport"]}


@pytest.mark.slow
def test_the_guides_run(readme_folder, monkeypatch):
    monkeypatch.chdir(readme_folder)
    steps = [
        step for page in ["README", *(f"docs/{name}" for name in GUIDES)] for step in code_in(f"{page}.md")
    ]
    assert len(steps) > 15
    for kind, code in steps[1:]:  # The fixture has run the first.
        if kind == "python":
            exec(code, {})
        elif code[0] == "serve":
            assert_answers_curl(code, readme_folder)
        else:
            fewer = [word for flag, words in FEWER.items() if flag in code for word in words]
            main(code + BRIEF + fewer if code[0] in ("train", "tune") else code)


def assert_answers_curl(serve, folder):
    [curl] = [
        shlex.split(line)
        for line in (ROOT / "README.md").read_text().splitlines()
        if line.startswith("curl ")
    ]
    with serving(folder, *serve[2:-1]) as server:
        argv = [word.replace("localhost:8080", server.url) for word in curl]
        reply = subprocess.run([*argv, "--noproxy", "*"], capture_output=True, check=True, timeout=60).stdout
    assert [row["rank"] for row in json.loads(reply)["results"]] == [1, 2, 3]


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [title.lower().replace(" ", "-") for title in headings], (
                    f"{page.name}: {anchor}"
                )


def test_the_shop_is_what_its_script_generates(tmp_path):
    generate_shop(tmp_path)
    stored = {path.name: path.read_text() for path in (SAMPLES / "shop").iterdir()}
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == stored
