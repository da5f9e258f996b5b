import functools

import pytest

from test.inference.cases import CASES, Trained


@pytest.fixture(scope="session")
def trained_as(tmp_path_factory):
    return functools.cache(lambda name: Trained(CASES[name], tmp_path_factory.mktemp("case")))


@pytest.fixture(params=CASES)
def trained(request, trained_as):
    return trained_as(request.param)
