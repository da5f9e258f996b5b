import logging
import os

import hypothesis
import pytest

from detext import load_model
from detext.cli.main import main
from detext.console import log, log_line
from detext.runtime import own_process, using_tensorflow
from test.priced import EVERYTHING, priced_lists, train_priced
from test.support import ROOT, SAMPLES, code_in, write_jsonl

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50
)
hypothesis.settings.load_profile("seeded")

# The tests' models are tiny, and several processes share the cores. Child processes inherit this.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import the runtime by themselves.
# A compiled loop then raises where it would leave an array. Such code must stay out of the ordinary cache.
os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(ROOT / ".pytest_cache/numba")}
own_process()
with using_tensorflow():  # Before any test module imports TensorFlow noisily.
    pass


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Child processes inherit it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DETEXT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def readme_folder(tmp_path_factory):
    """Where the README's first command has trained on the samples, with default flags, into runs/first."""
    folder = tmp_path_factory.mktemp("readme")
    (folder / "data_samples").symlink_to(SAMPLES)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        main(next(code_in("README.md"))[1])
    return folder


@pytest.fixture(scope="session")
def priced_run(tmp_path_factory):
    """A network with trees, on `test.priced`. Its tests share the xdist_group "priced"."""
    folder = tmp_path_factory.mktemp("priced")
    flags = EVERYTHING | {"test_file": write_jsonl(folder / "test.jsonl", priced_lists(300, seed=2))}
    return train_priced(
        folder, priced_lists(300), priced_lists(150, seed=1), trees=True, report=True, **flags
    )


@pytest.fixture(scope="session")
def priced_model(priced_run):
    return load_model(priced_run.out_dir)


@pytest.fixture
def logged():
    """The lines that DeText logs during the test."""
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(log_line(record))
    log.addHandler(handler)
    yield lines
    log.removeHandler(handler)
