"""Keeps what was slow to compute, such as converted data, for later runs on this machine.

An entry is a folder, named by a hash of everything that it depends on. It appears by a rename, so runs
can share the cache without locks. A run works on links to an entry's files, so eviction is safe.
The cache is only ever a short cut: if anything about it fails, the work is done again.
"""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import google_crc32c

from detext import storage
from detext.migrations import FORMAT_VERSION
from detext.version import VERSION

_FACTS = "facts.json"
_ENTRY, _UNFINISHED = "entry-", "unfinished-"
_ABANDONED_SECONDS = 24 * 3600


def digest(files: Iterable[storage.File]) -> str:
    """Returns a SHA-256 of the files' content."""
    hashed = hashlib.sha256()
    for file in files:
        with storage.open_read(file.path) as stream, storage.explained("read", file.path):
            while block := stream.read(1 << 20):
                hashed.update(block)
        hashed.update(b"%d" % file.size)
    return hashed.hexdigest()


def key_of(*parts: Any) -> str:
    """Returns a cache key: a SHA-256 of the JSON-serializable `parts` and of DeText's versions."""
    return hashlib.sha256(json.dumps([VERSION, FORMAT_VERSION, *parts], sort_keys=True).encode()).hexdigest()


def fetch(key: str, folder: str) -> dict[str, Any] | None:
    """Puts an entry's files into the empty `folder`, and returns the `facts` that were stored with them.

    Returns None if the entry is missing or damaged.
    """
    entry = _root() / f"{_ENTRY}{key}"
    try:
        stored = json.loads((entry / _FACTS).read_bytes())
        if stored["checksum"] != key_of(stored["files"], stored["facts"]):
            raise ValueError
        for name, checksum in stored["files"].items():
            copy = Path(folder, Path(name).name)
            _link(entry / copy.name, copy)
            if _checksum(copy) != checksum:
                raise ValueError
        os.utime(entry)
        return dict(stored["facts"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        if not isinstance(error, FileNotFoundError) or entry.exists():
            shutil.rmtree(entry, ignore_errors=True)
        for copy in Path(folder).iterdir():
            copy.unlink()
        return None


def keep(key: str, folder: str, facts: dict[str, Any]) -> None:
    """Stores the files in `folder` and `facts` under `key`, and evicts the least recently used entries."""
    files, root = sorted(Path(folder).iterdir()), _root()
    if _size(Path(folder)) >= storage.cache_bytes():
        return
    with contextlib.suppress(OSError):  # The rename also fails if another run has just stored this key.
        root.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_UNFINISHED, dir=root) as staging:
            entry = Path(staging, "entry")
            entry.mkdir()
            for file in files:
                _link(file, entry / file.name)
            checksums = {file.name: _checksum(file) for file in files}
            facts = json.loads(json.dumps(facts))  # As `fetch` will see them: JSON's keys are text.
            stored = {"files": checksums, "facts": facts, "checksum": key_of(checksums, facts)}
            (entry / _FACTS).write_text(json.dumps(stored))
            entry.rename(root / f"{_ENTRY}{key}")
        _evict(root)


def _root() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "detext", "data")
    return Path(os.environ.get("DETEXT_CACHE_DIR") or usual)


def _evict(root: Path) -> None:
    room = storage.cache_bytes()
    for entry in sorted(root.glob(_ENTRY + "[0-9a-f]" * 64), key=lambda entry: -entry.stat().st_mtime):
        room -= _size(entry)
        if room < 0:
            shutil.rmtree(entry, ignore_errors=True)
    for staging in root.glob(f"{_UNFINISHED}*/entry"):
        if time.time() - staging.stat().st_mtime > _ABANDONED_SECONDS:
            shutil.rmtree(staging.parent, ignore_errors=True)


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # A hard link cannot cross file systems.
        shutil.copyfile(source, target)


def _checksum(file: Path) -> int:
    checksum = 0
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            checksum = google_crc32c.extend(checksum, block)
    return checksum
