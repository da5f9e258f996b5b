"""Reads a Hugging Face model by name or from a folder: JSON, vocabulary and safetensors, but no code."""

import functools
import json
import re
from typing import Any

import ml_dtypes
import numpy as np
import safetensors

from detext import storage
from detext.errors import DetextError
from detext.ingest.side_files import read_vocabulary
from detext.registry import MODEL_FAMILIES, TOKENIZERS
from detext.spec.vocabularies import TokenizerSpec

ALTERNATIVES = "sentence-transformers/all-MiniLM-L6-v2 or google-bert/bert-base-multilingual-cased"

_FLOATS = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
_TF_HUB = re.compile(r"tfhub\.dev|kaggle\.com|tfhub-modules")


def is_model_name(name: str) -> bool:
    """Whether `name` has the form of a Hugging Face model id: "model" or "owner/model"."""
    return re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) is not None


class HubModel:
    """The files of a Hugging Face model, in a folder or on the Hub. Each is fetched when first needed."""

    def __init__(self, name: str, flag: str) -> None:
        """Opens the model and reads its config.json. `flag` is the flag that named it, for errors."""
        self.name = name.removeprefix("https://huggingface.co/").removeprefix("hf://")
        self.origin = f"--{flag} {name}"
        self._download = functools.cache(self._fetch)  # Each look-up costs a request.
        is_address = name.startswith(("http://", "https://", "hf://")) or bool(_TF_HUB.search(name))
        self._is_folder = not is_address and storage.exists(self.name)
        if _TF_HUB.search(name) or (self._is_folder and self._find("saved_model.pb")):
            raise self.error(
                f"TF Hub models are not loaded. Name a Hugging Face one, such as {ALTERNATIVES}."
            )
        if not self._is_folder and not is_model_name(self.name):
            raise self.error("there is no such folder, and it is not a model's name. Check the path.")
        self.config = self.json("config.json")
        if not self.config:
            raise self.error(
                "its config.json cannot be found. Check the name, and that transformers saved it."
            )

    def error(self, problem: str) -> DetextError:
        """Returns an error that names the model and the problem."""
        return DetextError(f"{self.origin}: {problem}")

    def json(self, file: str, kind: type = dict) -> Any:
        """Returns a JSON file's content, which must be a `kind`; empty if the model has no such file."""
        path = self._find(file)
        return read_json(path, kind) if path else kind()

    @functools.cached_property
    def tensors(self) -> dict[str, np.ndarray]:
        """The float weights as float32, by name, without the family's prefix (such as "bert.")."""
        shards = ["model.safetensors"]
        if not self._find(shards[0]):
            shards = sorted(set(self.json("model.safetensors.index.json").get("weight_map", {}).values()))
        paths = [self.required(shard) for shard in shards]
        if not paths:
            raise self.error("it has no model.safetensors. Save it again with transformers' save_pretrained.")
        try:
            stored = [entry for path in paths for entry in safetensors.deserialize(storage.read_bytes(path))]
        except safetensors.SafetensorError as error:
            raise self.error(f"its safetensors file is damaged ({error}). Fetch it again.") from error
        return {
            _plain_name(name): np.frombuffer(entry["data"], _FLOATS[entry["dtype"]])
            .astype(np.float32, copy=False)
            .reshape(entry["shape"])
            for name, entry in stored
            if entry["dtype"] in _FLOATS
        }

    def tensor(self, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
        """Returns one weight. It is an error if it is missing or, given `shape`, has another shape."""
        if name not in self.tensors:
            raise self.error(f"the weight {name} is missing. Fetch or save the model again.")
        if shape and self.tensors[name].shape != shape:
            raise self.error(f"{name} has shape {self.tensors[name].shape}, and config.json implies {shape}.")
        return self.tensors[name]

    def vocabulary(self, file: str) -> list[str]:
        """Returns the tokens in a file that has one on each line; empty if the model has no such file."""
        path = self._find(file)
        return read_vocabulary(path) if path else []

    def tokenizer(self) -> tuple[list[str], TokenizerSpec]:
        """Returns the model's tokens, by id, and how text is split into them."""
        kind = self.json("tokenizer.json").get("model", {}).get("type", "WordPiece")
        wrapper = self.json("tokenizer_config.json").get("tokenizer_class", "")
        if "Japanese" in wrapper:  # These find words with a dictionary first.
            kind = wrapper
        if kind.lower() in TOKENIZERS:
            tokens, options = TOKENIZERS[kind.lower()].read(self)
            if tokens:
                return tokens, TokenizerSpec(kind.lower(), options)
            kind = "missing"
        known = " or ".join(tokenizer.__name__ for tokenizer in TOKENIZERS.values())
        raise self.error(f"its tokenizer is {kind}, and only {known} is supported. Try {ALTERNATIVES}.")

    def has_in_folder(self, file: str) -> bool:
        """Whether the model is a folder, and holds this file."""
        return self._is_folder and self._find(file) is not None

    def required(self, file: str) -> str:
        """Returns the path of a file that another of the model's files names."""
        if path := self._find(file):
            return path
        raise self.error(f"its {file} is missing. Fetch or save the model again.")

    def _find(self, file: str) -> str | None:
        """Returns the path of one of the model's files, downloaded if need be; None if there is none."""
        if not self._is_folder:
            return self._download(file)
        path = storage.join(self.name, file)
        return path if storage.exists(path) else None

    def _fetch(self, file: str) -> str | None:
        from detext.pretrained.downloads import download  # Slow to import, and most runs never need it.

        return download(self.name, self.origin, file)


def read_json(path: str, kind: type = dict) -> Any:
    """Returns a JSON file's content, which must be a `kind`: dict or list."""
    try:
        content = json.loads(storage.read_bytes(path))
    except ValueError as error:
        raise DetextError(f"{path} is not JSON: {error}. Fetch or save it again.") from error
    if not isinstance(content, kind):
        wanted = "object" if kind is dict else "array"
        raise DetextError(f"{path} must hold a JSON {wanted}. Fetch or save it again.")
    return content


def _plain_name(name: str) -> str:
    """Returns a weight's name without its family's prefix, and in today's spelling."""
    for family in MODEL_FAMILIES.values():
        name = name.removeprefix(family.prefix)
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
