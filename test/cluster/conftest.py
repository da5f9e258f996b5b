import contextlib
import importlib.util

import pytest

from test.cluster.forks import Forks
from test.cluster.harness import Tasks
from test.support import missing


@pytest.fixture(scope="session")
def forks():
    with contextlib.closing(Forks()) as started:
        yield started


@pytest.fixture
def tasks(tmp_path_factory, forks):
    started = Tasks(tmp_path_factory.mktemp("logs"), forks)
    yield started
    started.end()


@pytest.fixture
def horovod():
    if not importlib.util.find_spec("horovod"):
        missing("Run run_scripts/install_horovod.sh.")
