"""Keeps the served model up to date with its folder."""

import contextlib
import gc
import hashlib
import os
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from detext import memory, storage
from detext.compiled import warming_up
from detext.console import log
from detext.errors import DetextError
from detext.server import own_api
from detext.server.examples import own_example
from detext.server.limits import Limits
from detext.server.loaded_model import LoadedModel, Source, scored_together
from detext.server.metrics import Metrics
from detext.spec.exports import export_path

# Enough to load the compiled loops from their cache. Without one, requests are slow for some seconds more.
_COMPILING_SECONDS = 1.5


class Reloader:
    """Holds the `current` model. A new one replaces it only once it has loaded and scored an example."""

    def __init__(self, source: Source, limits: Limits, metrics: Metrics) -> None:
        self._source, self._limits, self._metrics = source, limits, metrics
        self._folders = [storage.admit(one) for one in (source.model_dir, source.first_pass_model_dir) if one]
        self._is_forced = False
        self.problem = ""  # Why the folder's model is not the current one.
        self._seen = self._failed = ""  # The state of the files at the last look, and at the last failure.
        self._retired: list[weakref.ref[LoadedModel]] = []
        metrics.stale.set_function(lambda: bool(self.problem))

    def load_first(self) -> None:
        self._take(self._loaded(self._version()))

    def reload_soon(self) -> None:
        """Has the next look load everything anew. It takes no lock, so a signal handler may call it."""
        self._is_forced = True

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Looks for a new model, on a thread of its own, until the block ends."""
        ended, seconds = threading.Event(), 2 * max(map(storage.seconds_between_polls, self._folders))

        def watch() -> None:
            while not ended.wait(seconds):
                self._look()
                self._release()

        thread = threading.Thread(target=watch, name="reloader")
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _look(self) -> None:
        if is_forced := self._is_forced:
            self._is_forced = False
        version = self._version()
        if version == self.current.version and not (is_forced or self.problem):
            return
        earlier, self._seen = self._seen, self._state(version)
        # Files that have changed since the last look are probably still being copied.
        if is_forced or self._seen == earlier != self._failed:
            self._reload(version)

    def _reload(self, version: str) -> None:
        try:
            loaded = self._loaded(version)
        except Exception as error:  # Whatever is wrong with the new model, the old one goes on.
            self._fail(str(error) if isinstance(error, DetextError) else repr(error))
            return
        if self._version() == version:  # Otherwise it may be made of two models' files.
            self._retired.append(weakref.ref(self.current))
            self._take(loaded)
            log.info(f"Now serving model {version}.")

    def _loaded(self, version: str) -> LoadedModel:
        model = LoadedModel(self._source, self._limits, version)
        _warm_up(model)
        return model

    def _take(self, model: LoadedModel) -> None:
        self.current, self.problem, self._failed = model, "", ""
        self._metrics.loads.inc()
        self._metrics.catalogue.set(len(model.catalogue or ()))
        self._metrics.model.info({"version": model.version})

    def _fail(self, problem: str) -> None:
        if problem != self.problem:
            log.warning(
                f"Model {self.current.version} stays, because the new one cannot be loaded. {problem}"
            )
        self._metrics.failed_loads.inc()
        self.problem, self._failed = problem, self._seen

    def _release(self) -> None:
        """Frees the earlier models, once their last requests have been answered."""
        if self._retired:
            self._retired = [one for one in self._retired if one()]
            gc.collect()  # A back end's objects refer to each other.
            memory.release_freed_blocks()

    def _version(self) -> str:
        """Returns a hash of the manifests, which hold every file's checksum; "" if one cannot be read."""
        try:
            paths = [storage.join(export_path(folder), storage.MANIFEST) for folder in self._folders]
            return hashlib.sha256(b"".join(map(storage.read_bytes, paths))).hexdigest()[:12]
        except (DetextError, OSError):
            return ""

    def _state(self, version: str) -> str:
        """Returns a text that changes whenever a file does that could have kept a model from loading."""
        files: list[Any] = []
        for folder in self._folders:
            with contextlib.suppress(DetextError, OSError):
                files += map(_stamp, storage.walk(export_path(folder)))
        for flag in ("document_vectors_file", "corpus_file"):
            with contextlib.suppress(DetextError, OSError):
                paths = storage.admit(getattr(self._source, flag))
                files += map(_stamp, storage.expand(paths, flag) if paths else [])
        return repr([version, files])


def _warm_up(model: LoadedModel) -> None:
    """Answers the example of the OpenAPI page, so that no caller waits for what is built on first use."""
    route, example = own_api.rank if model.schema.ranks else own_api.predict, own_example(model)
    by_key = [example | {"documents": model.catalogue.first_keys()}] if model.catalogue else []
    with warming_up(_COMPILING_SECONDS):
        for job in (route(model, body, {}) for body in (example, *by_key)):
            job.reply(*scored_together([job]))


def _stamp(file: storage.File) -> tuple[str, int, int]:
    return file.path, file.size, 0 if storage.is_remote(file.path) else os.stat(file.path).st_ctime_ns
