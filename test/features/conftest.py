import pytest

from detext import compiled


@pytest.fixture(params=["interpreted", "compiled"])
def either_way(request):
    """Runs every compiled function in one way, whatever its input."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "interpreted":
            patch.setattr(compiled._Compiled, "__call__", lambda self, *arguments: self._function(*arguments))
        else:
            patch.setattr(compiled, "_FEW_ITEMS", -1)
            patch.setattr(compiled, "_LARGE", -1)
        yield
