"""Folders that must be seen whole or not at all: checkpoints and exports.

A bundle's manifest lists its files with their checksums, and is written last.
"""

import contextlib
import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from typing import Any

from detext.errors import DetextError
from detext.migrations import stamped, upgrade
from detext.storage import files
from detext.storage.store import PARTIAL
from detext.storage.urls import is_remote

MANIFEST = "manifest.json"
_SPARE = ".spare"


class DamagedBundle(DetextError):
    """The error for a bundle that is missing, unfinished, or not as it was written."""


@contextlib.contextmanager
def publish(path: str, facts: dict[str, Any]) -> Iterator[str]:
    """Yields a local folder to fill. It then replaces `path`, with `facts` in its manifest."""
    with files.explained("write", path):
        staging = tempfile.mkdtemp(prefix="detext-") if is_remote(path) else path + PARTIAL
        try:
            files.remove(staging)
            os.makedirs(staging)
            yield staging
            _write_manifest(staging, facts)
            (_replace_by_uploading if is_remote(path) else _replace_by_renaming)(staging, path)
        finally:
            files.remove(staging)


@contextlib.contextmanager
def fetch(path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields a local folder with the bundle's verified files, and its manifest."""
    # While a bundle is being replaced, or if its writer died meanwhile, only the spare copy is whole.
    has_only_spare = not _has_manifest(path) and _has_manifest(path + _SPARE)
    path = path + _SPARE if has_only_spare else path
    manifest = _read_manifest(path)
    with (
        tempfile.TemporaryDirectory(prefix="detext-")
        if is_remote(path)
        else contextlib.nullcontext(path) as folder
    ):
        for name, checksum in manifest["files"].items():
            stored, local = files.join(path, name), files.join(folder, name)
            if stored != local and files.exists(stored):
                with files.open_read(stored) as source, files.writing(local) as copy:
                    shutil.copyfileobj(source, copy)
            if not files.exists(local) or _checksum(local) != checksum:
                raise DamagedBundle(f"{path} is damaged: {name} is missing or changed. Copy it again.")
        yield folder, manifest


def is_bundle(path: str) -> bool:
    """Whether a finished bundle, or its spare copy, is at `path`. The checksums are not verified."""
    return _has_manifest(path) or _has_manifest(path + _SPARE)


def _has_manifest(path: str) -> bool:
    return files.exists(files.join(path, MANIFEST))


def _read_manifest(path: str) -> dict[str, Any]:
    location = files.join(path, MANIFEST)
    if not files.exists(location):
        raise DamagedBundle(f"{path} is unfinished or damaged: it has no {MANIFEST}.")
    try:
        manifest = upgrade("manifest", json.loads(files.read_bytes(location)), path)
        outside = [name for name in manifest["files"] if name.startswith("/") or ".." in name.split("/")]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedBundle(f"{path} is damaged: its {MANIFEST} cannot be read.") from error
    if outside:
        raise DamagedBundle(f"{path} is damaged: its {MANIFEST} names a file outside it.")
    return manifest


def _checksum(path: str) -> int:
    checksum = 0
    with files.open_read(path) as stream:
        while chunk := stream.read(1 << 22):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _write_manifest(folder: str, facts: dict[str, Any]) -> None:
    checksums = {}
    for file in files.walk(folder):
        checksums[os.path.relpath(file.path, folder)] = _checksum(file.path)
        with open(file.path, "rb") as stream:
            os.fsync(stream.fileno())
    manifest = stamped({**facts, "files": checksums})
    files.write_bytes(files.join(folder, MANIFEST), json.dumps(manifest, indent=1).encode())


def _replace_by_renaming(staging: str, path: str) -> None:
    if os.path.exists(path):
        files.remove(path + _SPARE)
        os.rename(path, path + _SPARE)
    os.rename(staging, path)
    files.remove(path + _SPARE)


def _replace_by_uploading(staging: str, path: str) -> None:
    """Replaces a bundle on a store that cannot rename.

    At every moment `path` or its spare is whole, if one ever was.
    """
    if _has_manifest(path):
        _upload(staging, path + _SPARE)
    _upload(staging, path)
    _withdraw(path + _SPARE)


def _upload(staging: str, path: str) -> None:
    _withdraw(path)
    names = [os.path.relpath(file.path, staging) for file in files.walk(staging)]
    # TensorFlow's own loaders know no manifest, and take saved_model.pb as the sign of a whole export.
    for name in sorted(names, key=lambda name: (name == MANIFEST, name == "saved_model.pb")):
        files.upload(os.path.join(staging, name), files.join(path, name))


def _withdraw(path: str) -> None:
    """Removes a bundle, its manifest first, so that no reader takes the remains for a whole one."""
    if files.exists(path):
        files.remove(files.join(path, MANIFEST))
        files.remove(path)
