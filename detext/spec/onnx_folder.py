"""The stored form of an ONNX export. docs/architecture.md describes its graphs."""

import json
from typing import NamedTuple

import numpy as np

from detext.migrations import stamped, upgrade
from detext.spec.characters import Characters

MODEL, SETTINGS = "model.json", "onnx.json"
ENCODER, IDS, SCORER = "encoder", "ids", "scorer"  # The graphs.
PAIR_VECTORS = "pair_ftrs"  # The scorer's input for a cross-encoder's vectors.
_TYPES = {"F32": "<f4", "I64": "<i8", "I8": "i1"}


def graph_file(graph: str) -> str:
    return f"{graph}.onnx"


def weights_file(graph: str) -> str:
    return f"{graph}.safetensors"


def arrays_in(weights: bytes) -> dict[str, tuple[np.ndarray, int]]:
    """Returns each array of a safetensors file, as a view of its content, with the byte where it starts."""
    start = 8 + int.from_bytes(weights[:8], "little")
    arrays: dict[str, tuple[np.ndarray, int]] = {}
    for name, entry in json.loads(weights[8:start]).items():
        offset = start + entry["data_offsets"][0]
        arrays[name] = np.ndarray(entry["shape"], _TYPES[entry["dtype"]], weights, offset), offset
    return arrays


class Settings(NamedTuple):
    """What scoring needs beside the model spec and the graphs."""

    graphs: list[str]
    quantize: str  # "int8", or "" for float32.
    fingerprint: str  # Names the model in a file of its vectors.
    examination: list[float] | None  # The chance that each position is examined, if it learned from clicks.
    characters: Characters

    def encode(self) -> bytes:
        """Returns the content of onnx.json."""
        stored = {
            "graphs": self.graphs,
            "quantize": self.quantize,
            "fingerprint": self.fingerprint,
            "examination": self.examination,
            **self.characters.stored(),
        }
        return json.dumps(stamped(stored)).encode()

    @classmethod
    def decode(cls, content: bytes, origin: str) -> "Settings":
        stored = upgrade("onnx", json.loads(content), origin)
        characters = Characters.of(stored)
        return cls(
            stored["graphs"], stored["quantize"], stored["fingerprint"], stored["examination"], characters
        )
