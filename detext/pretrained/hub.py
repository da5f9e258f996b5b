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
from detext.registry import MODEL_FAMILIES

_ALTERNATIVES = "sentence-transformers/all-MiniLM-L6-v2 or google-bert/bert-base-multilingual-cased"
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
        self._by_folder: dict[str, dict[str, np.ndarray]] = {}
        is_address = name.startswith(("http://", "https://", "hf://")) or bool(_TF_HUB.search(name))
        self._is_folder = not is_address and storage.exists(self.name)
        if _TF_HUB.search(name) or (self._is_folder and self._find("saved_model.pb")):
            raise self.error(
                f"TF Hub models are not loaded. Name a Hugging Face one, such as {_ALTERNATIVES}."
            )
        if not self._is_folder and not is_model_name(self.name):
            raise self.error("there is no such folder, and it is not a model's name. Check the path.")
        if not self._is_folder:
            from detext.pretrained.downloads import Snapshot  # Slow to import, and most runs never need it.

            self._download = functools.cache(Snapshot(self.name, self.origin).download)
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

    def has_tensor(self, name: str) -> bool:
        return _plain_name(name) in self._tensors("")

    def tensor(self, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
        """Returns one weight as float32. It is an error if it is missing, or has another `shape`.

        `name` may have its family's prefix (such as "bert."), or start with a module's folder and a slash.
        """
        folder, slash, within = name.rpartition("/")
        found = self._tensors(folder + slash).get(_plain_name(within))
        if found is None:
            raise self.error(f"the weight {name} is missing. Fetch or save the model again.")
        if shape and found.shape != shape:
            raise self.error(f"{name} has shape {found.shape}, and config.json implies {shape}.")
        return found.astype(np.float32, copy=False)

    def _tensors(self, folder: str) -> dict[str, np.ndarray]:
        if folder not in self._by_folder:
            self._by_folder[folder] = self._read_tensors(folder)
        return self._by_folder[folder]

    def _read_tensors(self, folder: str) -> dict[str, np.ndarray]:
        """Returns the float weights in a folder, which is empty or ends in a slash, by their plain names."""
        shards = [whole := f"{folder}model.safetensors"]
        if not self._find(whole):
            shards = sorted(set(self.json(f"{whole}.index.json").get("weight_map", {}).values()))
        paths = [self.required(shard) for shard in shards]
        if not paths:
            raise self.error(f"it has no {whole}. Save it again with save_pretrained.")
        try:
            stored = [entry for path in paths for entry in safetensors.deserialize(storage.read_bytes(path))]
        except safetensors.SafetensorError as error:
            raise self.error(f"its safetensors file is damaged ({error}). Fetch it again.") from error
        return {
            _plain_name(name): np.frombuffer(entry["data"], _FLOATS[entry["dtype"]]).reshape(entry["shape"])
            for name, entry in stored
            if entry["dtype"] in _FLOATS
        }

    def vocabulary(self, file: str) -> list[str]:
        """Returns the tokens in a file that has one on each line; empty if the model has no such file."""
        path = self._find(file)
        return read_vocabulary(path) if path else []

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
