"""The light distribution, detext-serve: how it is built, and what it does in a fresh environment."""

import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
import urllib.request
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from detext import __version__, load_model
from detext.cli.main import main
from test.support import ROOT, SAMPLES, read_jsonl

try:
    import tomllib
except ImportError:  # Python 3.10, where pytest brings this one.
    import tomli as tomllib

pytestmark = pytest.mark.xdist_group("guides")  # Which trains the README's model too.

PIP = (sys.executable, "-m", "pip", "--quiet")
JUDGMENTS, CATALOGUE = SAMPLES / "shop/test.tsv", SAMPLES / "shop/catalogue.jsonl"
SHOP = (f"--input_file={JUDGMENTS}", f"--corpus_file={CATALOGUE}")


def run(*argv, status=0):
    """Runs outside the checkout, whose modules `python -m` would otherwise import."""
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=600, cwd=ROOT.anchor)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def wheel_of(project, folder):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, project)
    [wheel] = folder.glob("*.whl")
    return wheel


def files_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def modules_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.py")}


def new_python(folder):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder / "bin/python"


def assert_same_rows(found, expected):
    """The two installs may have different releases of ONNX Runtime, which round differently."""
    assert len(found) == len(expected) > 0
    assert found == [pytest.approx(row, abs=1e-5) for row in expected]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository with the working tree's sources, so that builds leave nothing in the real one."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("detext", "packaging"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for words in (["init"], ["add", "."], ["commit", "-m", "Sources"]):
        run("git", "-C", folder, *author, *words)
    return folder


@pytest.fixture(scope="module")
def light_wheel(checkout, tmp_path_factory):
    return wheel_of(checkout / "packaging/serve", tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def full_wheel(checkout, tmp_path_factory):
    return wheel_of(checkout, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def light(light_wheel, tmp_path_factory):
    """The bin folder of a fresh environment that has detext-serve and what that asks for."""
    python = new_python(tmp_path_factory.mktemp("light"))
    run(*PIP, "--python", python, "install", light_wheel)
    return python.parent


@pytest.fixture(scope="module")
def export(readme_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "onnx"
    main(["export", f"--model_dir={readme_folder / 'runs/first'}", "--format=onnx", f"--output_dir={folder}"])
    return folder


@pytest.fixture
def outputs_of(light, export, tmp_path):
    """Runs a command in the light install and in this one, and returns the two files that it wrote."""

    def outputs(command, suffix, *flags):
        ours, full = (tmp_path / f"{command}-{side}{suffix}" for side in ("light", "full"))
        run(light / "detext", command, f"--model_dir={export}", *flags, f"--output_file={ours}")
        main([command, f"--model_dir={export}", *flags, f"--output_file={full}"])
        return ours, full

    return outputs


def requirements_of(folder):
    """Returns the project's ranges by name, for each extra; "" is for those that it always has."""
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    groups = {"": project["dependencies"], **project["optional-dependencies"]}
    return {
        extra: {one.name: set(one.specifier) for one in map(Requirement, lines)}
        for extra, lines in groups.items()
    }


def test_the_light_ranges_lie_within_the_full_ones():
    full = requirements_of(ROOT)
    for extra, ranges in requirements_of(ROOT / "packaging/serve").items():
        allowed = full[""] | full[extra]
        for name, bounds in ranges.items():
            assert bounds >= allowed[name], name
        assert not extra or ranges.keys() >= full[extra].keys()


@pytest.mark.parametrize("folder", [ROOT, ROOT / "packaging/serve"], ids=["full", "light"])
def test_the_declared_pythons_are_those_that_have_every_wheel(folder):
    project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
    allowed = list(SpecifierSet(project["requires-python"]).filter(f"3.{minor}" for minor in range(30)))
    listed = [one.rpartition(" ")[2] for one in project["classifiers"] if "Python :: 3." in one]
    assert allowed == listed == ["3.10", "3.11", "3.12", "3.13"]


@pytest.mark.slow
class TestBuilding:
    def test_an_sdist_gives_the_same_wheel(self, checkout, light_wheel, tmp_path):
        python = new_python(tmp_path / "builder")
        run(*PIP, "--python", python, "install", "build", "hatchling")
        run(python, "-m", "build", "--no-isolation", "--outdir", tmp_path, checkout / "packaging/serve")
        assert files_in(tmp_path / light_wheel.name) == files_in(light_wheel)

    def test_a_git_url_gives_the_same_wheel(self, checkout, light_wheel, tmp_path):
        wheel = wheel_of(f"git+{checkout.as_uri()}#subdirectory=packaging/serve", tmp_path)
        assert files_in(wheel) == files_in(light_wheel)

    @pytest.mark.parametrize("removed", ["detext", "detext-serve"])
    @pytest.mark.parametrize("order", [1, -1], ids=["light first", "full first"])
    def test_it_shares_an_environment(self, checkout, light_wheel, full_wheel, order, removed, tmp_path):
        python = new_python(tmp_path)

        def imported():
            found = run(python, "-c", "import detext; print(detext.__path__[0])").stdout.strip()
            assert modules_in(tmp_path / found) == modules_in(checkout / "detext")
            return (tmp_path / found).parent.name

        for wheel in [light_wheel, full_wheel][::order]:
            run(*PIP, "--python", python, "install", "--no-deps", "--no-compile", wheel)
        assert imported() == "site-packages"
        run(*PIP, "--python", python, "uninstall", "--yes", removed)
        assert imported() == ("detext_serve" if removed == "detext" else "site-packages")


@pytest.mark.slow
class TestInAFreshEnvironment:
    def test_it_has_no_library_for_training(self, light):
        folders = list(map(str, light.parent.glob("lib/*/site-packages")))
        installed = {one.name: one.version for one in importlib.metadata.distributions(path=folders)}
        assert installed["detext-serve"] == __version__
        assert installed.keys().isdisjoint(["tensorflow", "keras", "onnx", "scipy", "lightgbm", "optuna"])
        assert run(light / "python", "-m", "detext", "--version").stdout == f"detext {__version__}\n"

    def test_load_model_ranks(self, light, export):
        products = read_jsonl(CATALOGUE)[:20]
        ranked = f"load_model({str(export)!r}).rank('blue couch', {products!r})"
        code = f"import json; from detext import load_model; print(json.dumps({ranked}))"
        found = json.loads(run(light / "python", "-c", code).stdout)
        assert_same_rows(found, load_model(export).rank("blue couch", products))

    @pytest.mark.parametrize("kind", ["tsv.zst", "csv", "json", "jsonl", "parquet", "xlsx", "tfrecord"])
    def test_it_predicts_from_a_file(self, outputs_of, kind, tmp_path):
        path, table = tmp_path / f"input.{kind}", pd.read_csv(JUDGMENTS, sep="\t")
        flags = [f"--input_file={path}", f"--corpus_file={CATALOGUE}"]
        if kind == "tfrecord":
            main(["convert", *SHOP, f"--output_dir={path}"])
            flags.pop()
        elif kind == "tsv.zst":
            path.write_bytes(pa.compress(JUDGMENTS.read_bytes(), "zstd", asbytes=True))
        elif kind.startswith("json"):
            table.to_json(path, orient="records", lines=kind == "jsonl")
        else:
            getattr(table, "to_excel" if kind == "xlsx" else f"to_{kind}")(path, index=False)
        assert_same_rows(*map(read_jsonl, outputs_of("predict", ".jsonl", *flags, "--probabilities")))

    def test_it_evaluates(self, outputs_of):
        assert_same_rows(*map(read_jsonl, outputs_of("evaluate", ".jsonl", *SHOP)))

    def test_it_embeds_and_uses_the_vectors(self, outputs_of):
        vectors, _ = outputs_of("embed", ".parquet", f"--input_file={CATALOGUE}")
        ours, full = outputs_of("predict", ".jsonl", *SHOP, f"--document_vectors_file={vectors}")
        stored = read_jsonl(ours)
        assert_same_rows(stored, read_jsonl(full))
        assert_same_rows(stored, read_jsonl(outputs_of("predict", ".jsonl", *SHOP)[1]))

    def test_it_ranks_in_two_passes(self, outputs_of, export):
        files = outputs_of("predict", ".parquet", *SHOP, f"--first_pass_model_dir={export}", "--rerank_top=3")
        assert_same_rows(*(pd.read_parquet(path).to_dict("records") for path in files))

    def test_it_serves(self, light, export):
        request = {"query": "blue couch", "documents": read_jsonl(CATALOGUE)[:20]}
        argv = [light / "detext", "serve", f"--model_dir={export}", "--port=0"]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
            try:
                found = json.loads(posted(f"{announced_url(server)}/rank", request))["results"]
            finally:
                server.terminate()
                rest, _ = server.communicate(timeout=120)
        assert server.returncode == 0, rest
        assert_same_rows(found, load_model(export).rank(**request))

    @pytest.mark.parametrize("command", ["train", "predict"])
    def test_it_refuses_what_needs_tensorflow(self, light, readme_folder, command, tmp_path):
        trained, scores = readme_folder / "runs/first", tmp_path / "scores.csv"
        flags = {
            "train": [f"--train_file={SAMPLES / 'dev.jsonl'}", f"--out_dir={tmp_path / 'run'}"],
            "predict": [f"--model_dir={trained}", *SHOP, f"--output_file={scores}"],
        }
        message = run(light / "detext", command, *flags[command], status=2).stderr
        assert "detext-serve" in message and "Traceback" not in message


def announced_url(server):
    lines = []
    for line in server.stdout:
        if found := re.search(r"http://127\.0\.0\.1:\d+", line):
            return found[0]
        lines.append(line)
    pytest.fail(f"The server did not start:\n{''.join(lines)}")


def posted(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as reply:
        return reply.read()
