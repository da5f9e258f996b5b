import pytest

from test.pretrained.tiny_models import MODELS, ask_torch


@pytest.fixture(scope="session")
def oracle(tmp_path_factory):
    """Model → where it is, and PyTorch's outputs. Tests that use it are in the xdist_group "bert"."""
    folder = tmp_path_factory.mktemp("oracle")
    answers = ask_torch(folder, MODELS, makes_models=True)
    return {name: (name if "/" in name else str(folder / name), answers[name]) for name in MODELS}
