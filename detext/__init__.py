"""DeText: train a ranker on text, numbers and ids together. docs/api.md describes these names."""

import importlib
from typing import TYPE_CHECKING, Any

from detext.version import VERSION as __version__

if TYPE_CHECKING:
    from detext.args import DetextArg
    from detext.errors import DetextError
    from detext.run_detext import run_detext
    from detext.trained_model import load_model

__all__ = ["DetextArg", "DetextError", "__version__", "load_model", "run_detext"]

_HOMES = {"DetextArg": "detext.args", "DetextError": "detext.errors", "load_model": "detext.trained_model"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `python -m detext.run_detext` does not load its module twice.
    if name == "run_detext":
        return importlib.import_module("detext.run_detext")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'detext' has no attribute {name!r}")
