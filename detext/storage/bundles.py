"""Folders that must be seen whole or not at all: checkpoints and exports.

A bundle's manifest lists its files with their checksums, and is written last. Files that someone else has
put into its folder are no part of it, and stay there when it is replaced or removed.
"""

import contextlib
import json
import os
import re
import shutil
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from detext.errors import DetextError
from detext.migrations import stamped, upgrade
from detext.storage import files
from detext.storage.scratch import scratch_folder
from detext.storage.shapes import has_shape
from detext.storage.store import PARTIAL
from detext.storage.urls import is_remote

MANIFEST = "manifest.json"
_SPARE = ".spare"
_UNFINISHED = re.compile(r"((\.detext)?\.partial|\._COPYING_)$")  # Ends the name of a half-written file.


class DamagedBundle(DetextError):
    """The error for a bundle that is missing, unfinished, or not as it was written."""


@contextlib.contextmanager
def publish(path: str, facts: dict[str, Any], when_whole: Callable[[], None] = lambda: None) -> Iterator[str]:
    """Yields a local folder to fill. It then replaces `path`, with `facts` in its manifest.

    `when_whole` is called just before readers stop seeing an earlier bundle.
    """
    with (
        files.explained("write", path),
        scratch_folder() if is_remote(path) else contextlib.nullcontext(path + PARTIAL) as staging,
    ):
        try:
            files.remove(staging)
            os.makedirs(staging)
            yield staging
            _write_manifest(staging, facts)
            (_replace_by_uploading if is_remote(path) else _replace_by_renaming)(staging, path, when_whole)
        finally:
            files.remove(staging)


@contextlib.contextmanager
def fetch(path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields a local folder with the bundle's verified files, and its manifest."""
    # While a bundle is being replaced, or if its writer died meanwhile, only the spare copy is whole.
    has_only_spare = not _has_manifest(path) and _has_manifest(path + _SPARE)
    path = path + _SPARE if has_only_spare else path
    manifest = _read_manifest(path)
    with scratch_folder() if is_remote(path) else contextlib.nullcontext(path) as folder:
        for name, checksum in manifest["files"].items():
            stored, local = files.join(path, name), files.join(folder, name)
            if stored != local and files.exists(stored):
                with files.open_read(stored) as source, files.writing(local) as copy:
                    shutil.copyfileobj(source, copy)
            if not files.exists(local) or _checksum(local) != checksum:
                raise _damaged(path, name)
        yield folder, manifest


def bundled(contents: Mapping[str, bytes], facts: dict[str, Any]) -> dict[str, bytes]:
    """Returns the files by name, followed by the manifest that makes them a bundle."""
    return {**contents, MANIFEST: _manifest(facts, {name: zlib.crc32(one) for name, one in contents.items()})}


def read_bundle(path: str) -> dict[str, bytes]:
    """Returns a bundle's verified files by name. They cannot change between their check and their use."""
    contents = {}
    for name, checksum in _read_manifest(path)["files"].items():
        stored = files.join(path, name)
        if not files.exists(stored) or zlib.crc32(content := files.read_bytes(stored)) != checksum:
            raise _damaged(path, name)
        contents[name] = content
    return contents


def is_bundle(path: str) -> bool:
    """Whether a finished bundle, or its spare copy, is at `path`. The checksums are not verified."""
    return _has_manifest(path) or _has_manifest(path + _SPARE)


def withdraw(path: str, names: Collection[str]) -> None:
    """Removes a bundle. `names` are the files that it has even if its manifest is lost.

    The manifest goes first, so that no reader takes the remains for a whole bundle.
    """
    # What a link leads to was put there to be kept. A folder for unfinished work is ours as a whole.
    if os.path.islink(path) or path.endswith(PARTIAL):
        files.remove(path)
    elif (found := files.stat(path)) and found.is_folder:
        parts = own_parts(path, {MANIFEST, *names})
        if parts != [path]:  # An earlier release may have written other files.
            with contextlib.suppress(DamagedBundle):
                parts = own_parts(path, {MANIFEST, *names, *_read_manifest(path)["files"]})
        for part in [files.join(path, MANIFEST), *parts]:
            files.remove(part)


def own_parts(folder: str, own: set[str]) -> list[str]:
    """Returns the fewest paths whose removal takes away the `own` files below `folder`, and nothing else."""
    entries, parts = files.children(folder), []
    for entry in entries:
        below = {name.partition("/")[2] for name in own if name.startswith(f"{entry.name}/")}
        if entry.is_folder and below:
            parts += [entry.path] if os.path.islink(entry.path) else own_parts(entry.path, below)
        elif not entry.is_folder and _UNFINISHED.sub("", entry.name) in own:
            parts.append(entry.path)
    return [folder] if parts == [entry.path for entry in entries] else parts


def _has_manifest(path: str) -> bool:
    return files.exists(files.join(path, MANIFEST))


def _read_manifest(path: str) -> dict[str, Any]:
    location = files.join(path, MANIFEST)
    if not files.exists(location):
        raise DamagedBundle(f"{path} is unfinished or damaged: it has no {MANIFEST}.")
    try:
        manifest = upgrade("manifest", json.loads(files.read_bytes(location)), path)
        if not has_shape(manifest, {"format_version": int, "files": {str: int}}) or not manifest["files"]:
            raise ValueError
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedBundle(f"{path} is damaged: its {MANIFEST} cannot be read. Copy it again.") from error
    if any(name.startswith("/") or ".." in name.split("/") for name in manifest["files"]):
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
    files.write_bytes(files.join(folder, MANIFEST), _manifest(facts, checksums))


def _manifest(facts: dict[str, Any], checksums: dict[str, int]) -> bytes:
    return json.dumps(stamped({**facts, "files": checksums}), indent=1).encode()


def _damaged(path: str, name: str) -> DamagedBundle:
    return DamagedBundle(f"{path} is damaged: {name} is missing or changed. Copy it again.")


def in_order(staging: str) -> list[str]:
    """Returns the names of the files below a folder. Those that tell readers it is whole come last."""
    names = (file.path.removeprefix(files.join(staging, "")) for file in files.walk(staging))
    # TensorFlow's own loaders know no manifest, and go by saved_model.pb.
    return sorted(names, key=lambda name: (name.endswith(MANIFEST), name == "saved_model.pb"))


def _replace_by_renaming(staging: str, path: str, when_whole: Callable[[], None]) -> None:
    names = in_order(staging)
    if files.is_file(path):
        raise DetextError(f"Cannot write {path}: a file is in its place. Move that away, and resume.")
    when_whole()
    if os.path.lexists(path):
        _dissolve_spare(path, names)  # A writer that was killed may have left one.
        os.rename(path, path + _SPARE)
    os.rename(staging, path)
    _dissolve_spare(path, names)


def _dissolve_spare(path: str, names: list[str]) -> None:
    """Removes the earlier bundle, and moves whatever else its folder holds back into `path`."""
    withdraw(path + _SPARE, names)
    if os.path.isdir(path + _SPARE):
        _merge(path + _SPARE, path)


def _merge(source: str, target: str) -> None:
    """Moves a folder's content into another and removes it. A name that is taken gets the suffix .old."""
    for name in os.listdir(source):
        old, new = os.path.join(source, name), os.path.join(target, name)
        if os.path.isdir(new) and os.path.isdir(old) and not os.path.islink(old):
            _merge(old, new)
        else:
            while os.path.lexists(new):
                new += ".old"
            os.rename(old, new)
    os.rmdir(source)


def _replace_by_uploading(staging: str, path: str, when_whole: Callable[[], None]) -> None:
    """Replaces a bundle on a store that cannot rename.

    At every moment `path` or its spare is whole, if one ever was.
    """
    if _has_manifest(path):
        _upload(staging, path + _SPARE)
    when_whole()
    _upload(staging, path)
    withdraw(path + _SPARE, in_order(staging))


def _upload(staging: str, path: str) -> None:
    names = in_order(staging)
    withdraw(path, names)
    for name in names:
        files.upload(os.path.join(staging, name), files.join(path, name))
