"""What the graph's Unicode tables say of each character.

Python's own are of another version: to them a recent emoji is no symbol. The package has a copy of the
graph's, so that it needs no TensorFlow to split words, and an ONNX export carries those of its trainer.
"""

import dataclasses
import functools
import gzip
import json
from pathlib import Path
from typing import Any

Ranges = list[list[int]]  # The first and the last code point of each run.

PACKAGED_FILE = Path(__file__).with_suffix(".json.gz")  # `export.onnx.characters` writes it.
_CLASSES = ("punctuation", "symbols", "marks", "formats", "han_and_kana")


@dataclasses.dataclass(frozen=True)
class Characters:
    """The classes of characters that the tokenizers ask about, and the folding of case."""

    punctuation: Ranges
    symbols: Ranges
    marks: Ranges
    formats: Ranges  # Invisible characters, such as joiners.
    han_and_kana: Ranges
    folds: dict[int, str]  # NFKC_Casefold of each character that it changes.

    def __hash__(self) -> int:
        return len(self.folds)

    def stored(self) -> dict[str, Any]:
        """Returns them as JSON's types."""
        classes = {name: getattr(self, name) for name in _CLASSES}
        return {"classes": classes, "folds": list(self.folds.items())}

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Characters":
        return cls(**{name: stored["classes"][name] for name in _CLASSES}, folds=dict(stored["folds"]))


@functools.cache
def packaged_characters() -> Characters:
    return Characters.of(json.loads(gzip.decompress(PACKAGED_FILE.read_bytes())))
