"""`footprint`: the size of a fresh install, and the time from its start to its first answer."""

import shutil
import statistics
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.common import ROOT
from benchmarks.serving.bench import Bench
from benchmarks.serving.servers import detext_serve, serving
from benchmarks.serving.texts import DOCUMENTS_IN_REQUEST, Row, film_queries, films, rerank_requests

TARGET_MB, TARGET_SECONDS = 600, 3


def megabytes(folder: Path) -> float:
    return sum(path.lstat().st_size for path in folder.rglob("*")) / 1e6


def install(bench: Bench, venv: Path, project: Path) -> dict[str, float]:
    """Installs with plain pip, which writes byte code. An empty environment holds pip itself."""
    bench.run(sys.executable, "-m", "venv", venv)
    empty = megabytes(venv)
    bench.run(venv / "bin/python", "-m", "pip", "install", "--compile", project)
    whole = megabytes(venv)
    return {"installed_mb": whole - empty, "whole_environment_mb": whole}


def full_project(bench: Bench) -> Path:
    """Returns a copy, because setuptools would leave its build folder in the checkout."""
    folder = bench.scratch / "project"
    shutil.copytree(ROOT / "detext", folder / "detext")
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def seconds_to_answer(venv: Path, model_dir: Path, request: Row) -> float:
    start = time.perf_counter()
    with serving(detext_serve(model_dir, [str(venv / "bin/detext")])) as server:
        server.await_answer(request)
        return time.perf_counter() - start


def measured(bench: Bench, name: str, project: Path, models: dict[str, Path]) -> dict[str, Any]:
    venv = bench.scratch / name
    sizes = install(bench, venv, project)
    requests = {
        "cross": next(rerank_requests()),
        "movies": {"query": film_queries()[0], "documents": films()[:DOCUMENTS_IN_REQUEST]},
    }
    seconds = {
        model: statistics.median(
            seconds_to_answer(venv, folder, requests[model]) for _ in range(bench.rounds)
        )
        for model, folder in models.items()
    }
    return {**sizes, "first_answer_seconds": seconds}


def run(bench: Bench) -> dict[str, Any]:
    exports = {"cross": bench.onnx("cross", int8=True), "movies": bench.onnx("movies")}
    light = measured(bench, "light", ROOT / "packaging/serve", exports)
    full = measured(bench, "full", full_project(bench), {name: bench.trained(name) for name in exports})
    ours, theirs = light["first_answer_seconds"], full["first_answer_seconds"]
    return {
        "times_smaller": full["installed_mb"] / light["installed_mb"],
        "times_sooner": {name: theirs[name] / ours[name] for name in exports},
        "target_met": light["installed_mb"] < TARGET_MB and max(ours.values()) <= TARGET_SECONDS,
        "light": light,
        "full": full,
    }
