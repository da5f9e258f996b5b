"""Fetches a model's files from the Hugging Face Hub, and tells a file that is absent from one not cached.

A model may lack many of its files, and each that it has changes how it tokenizes or pools. So a failed
request must not pass for an absent file.
"""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import constants, errors, utils

from detext.console import log
from detext.errors import DetextError

_CONFIG = "config.json"
_BARE_ENCODER = re.compile(rb'"architectures":\s*\[\s*"\w+Model"')  # As sentence-transformers saves one.
# Without one of these, such a model would load, and pool or lower its case wrongly.
_SETTINGS = (
    "modules.json",
    "tokenizer_config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
)


class Snapshot:
    """One revision of a model. Only the files that are asked for are fetched, since weights are large."""

    def __init__(self, name: str, origin: str) -> None:
        """`origin` names the model in messages."""
        self._name, self._origin = name, origin
        with self._explained(_CONFIG), utils.disable_progress_bars():
            self._folder = Path(hub.snapshot_download(name, allow_patterns=_CONFIG))
        self._commit, self._listed = self._folder.name, None
        with contextlib.suppress(errors.CachedRepoTreeNotFoundError):
            self._listed = {file.path for file in hub.get_cached_repo_tree(name, revision=self._commit)}

    def download(self, file: str) -> str | None:
        """Returns the path of one of the model's files, or None if it has no such file."""
        if self._lacks(file):
            return None
        with self._explained(file):
            return str(hub.hf_hub_download(self._name, file, revision=self._commit))

    def _lacks(self, file: str) -> bool:
        if self._listed is not None:
            return file not in self._listed
        # The Hub is out of reach, and another library has filled the cache file by file.
        if cached := hub.try_to_load_from_cache(self._name, file, revision=self._commit):
            return not isinstance(cached, str)  # The cache records that it is absent.
        if not constants.HF_HUB_OFFLINE or self._is_vital(file):
            return False
        log.warning(
            f"{self._not_cached(file)} The model is taken to have none. Run once without it, to be sure."
        )
        return True

    def _is_vital(self, file: str) -> bool:
        if file not in _SETTINGS:
            return file == _CONFIG
        return bool(_BARE_ENCODER.search((self._folder / _CONFIG).read_bytes()))

    def _not_cached(self, file: str) -> str:
        return f"{self._origin}: {file} is not cached, and HF_HUB_OFFLINE is set."

    @contextlib.contextmanager
    def _explained(self, file: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The client's errors have no common base.
            if constants.HF_HUB_OFFLINE:
                remedy = "Run once without it, or give a folder that holds all of the model's files."
                raise DetextError(f"{self._not_cached(file)} {remedy}") from error
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            remedy = "Check the name, give a folder, or set HF_HUB_OFFLINE=1 to use only what is cached."
            raise DetextError(f"{self._origin}: cannot fetch {file} ({cause}). {remedy}") from error
