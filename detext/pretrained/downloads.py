"""Fetches a model's files from the Hugging Face Hub, and tells a file that is absent from one not cached.

A model may lack many of its files, and each that it has changes how it tokenizes or pools. So a failed
request must not pass for an absent file.
"""

import contextlib
import json
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import constants

from detext.console import log
from detext.errors import DetextError

_MODULES, _SENTENCE_CONFIG = "modules.json", "sentence_bert_config.json"
_TOKENIZER, _TOKENIZER_CONFIG, _ADDED = "tokenizer.json", "tokenizer_config.json", "added_tokens.json"
_SETTINGS = "config_sentence_transformers.json"
# Files that only sentence-transformers writes.
_SENTENCE_FILES = ("1_Pooling/config.json", _SENTENCE_CONFIG, _SETTINGS)
_OFTEN_ABSENT = (_TOKENIZER, _ADDED, "Normalize/config.json")
# Each of these files is needless beside the others.
_STAND_INS = {
    "model.safetensors": ["model.safetensors.index.json"],
    _TOKENIZER: ["vocab.txt", _TOKENIZER_CONFIG],
    _ADDED: [_TOKENIZER],
}


def download(name: str, origin: str, file: str) -> str | None:
    """Returns the path of a model's file, or None if it has no such file. `origin` names it in messages."""
    try:
        return str(hub.hf_hub_download(name, file))
    except Exception as error:  # The client's errors have no common base.
        cached = _Snapshot.of(name) if file != "config.json" else None
        if _says_absent(error):
            if cached:
                cached.record_absent(file)
            return None
        if cached and (cached.exists(file) is False or cached.is_needless(file)):
            return None
        if not constants.HF_HUB_OFFLINE:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            remedy = "Check the name, give a folder, or set HF_HUB_OFFLINE=1 to use only what is cached."
            raise DetextError(f"{origin}: cannot fetch {file} ({cause}). {remedy}") from error
        problem = f"{origin}: {file} is not cached, and HF_HUB_OFFLINE is set."
        if cached and cached.likely_lacks(file):
            log.warning(f"{problem} The model is taken to have none. Run once without it, to be sure.")
            return None
        remedy = "Run once without it, or give a folder that holds all of the model's files."
        raise DetextError(f"{problem} {remedy}") from error


def _says_absent(error: BaseException) -> bool:
    """Whether the server answered 404. From a mirror, the client reports that as a failed connection."""
    responses = (getattr(one, "response", None) for one in (error, error.__cause__))
    return any(getattr(response, "status_code", None) == 404 for response in responses)


class _Snapshot:
    """What Hugging Face's cache knows of a model, whichever library filled it."""

    def __init__(self, name: str, folder: Path) -> None:
        root, commit = folder.parent.parent, folder.name
        self._name, self._folder, self._absent = name, folder, root / ".no_exist" / commit
        self._listed = _json(root / "trees" / f"{commit}.json").get("files")  # From snapshot_download.
        self._architectures = [*map(str, _json(folder / "config.json").get("architectures") or [])]

    @classmethod
    def of(cls, name: str) -> "_Snapshot | None":
        config = hub.try_to_load_from_cache(name, "config.json")
        return cls(name, Path(config).parent) if isinstance(config, str) else None

    def exists(self, file: str) -> bool | None:
        """Whether the model has the file; None if the cache does not know."""
        if (self._absent / file).is_file():
            return False
        return file in self._listed if self._listed else self._holds(file) or None

    def record_absent(self, file: str) -> None:
        """Records it as the client does. It leaves that undone where a mirror's answer names no commit."""
        marker = self._absent / file
        with contextlib.suppress(OSError):  # The cache may be read-only.
            if marker.resolve().is_relative_to(self._absent.resolve()):  # The model names some files itself.
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()

    def is_needless(self, file: str) -> bool:
        """Whether the cached files say all that this one could."""
        if file == _MODULES:  # A head reads the model's own pooler.
            classifies = any("SequenceClassification" in name for name in self._architectures)
            return classifies and not self._holds(_SENTENCE_FILES[0])
        return file in _STAND_INS and all(map(self._holds, _STAND_INS[file]))

    def likely_lacks(self, file: str) -> bool:
        """Whether the model probably has no such file, though nothing records that.

        transformers never asks for modules.json, and a cache that was filled from a mirror may record no
        absent file at all.
        """
        if self.exists(file):
            return False
        if file == _TOKENIZER_CONFIG:  # Every library asks for it, so a cache with any record would know.
            return not self._absent.exists() and not self._may_embed_sentences()
        return not self._may_embed_sentences() if file == _MODULES else file.endswith(_OFTEN_ABSENT)

    def _may_embed_sentences(self) -> bool:
        """Whether sentence-transformers may have saved the model. It saves an encoder without any head."""
        return self.exists(_MODULES) is not False and (
            self._name.startswith("sentence-transformers/")
            or any(name.endswith("Model") for name in self._architectures)
            or any(map(self.exists, (_MODULES, *_SENTENCE_FILES)))
        )

    def _holds(self, file: str) -> bool:
        return (self._folder / file).is_file()


def _json(path: Path) -> dict[str, Any]:
    """Returns a cached JSON object; {} if the file is not there or is damaged, and so tells nothing."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
