"""Replays a Delta Lake table's log, to learn which of its Parquet files hold its current rows."""

import io
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from detext.errors import DetextError
from detext.storage.store import File, Store

LOG = "_delta_log"
REMEDY = "Save its current rows as plain Parquet in another folder or, in Python, pass them as a table."

Action = dict[str, Any]

_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet")
_ACTIONS = ("add", "protocol", "metaData", "sidecar")  # What is read of a checkpoint.
# Of these reader features, the first three matter only where they are in use, and the others not at all.
_FEATURES = {"columnMapping", "deletionVectors", "v2Checkpoint"}
_FEATURES |= {"timestampNtz", "typeWidening", "vacuumProtocolCheck", "variantType"}


def live_files(store: Store, root: str) -> set[str]:
    """Returns the paths below `root` of the latest version's files. Raises if they are not all it takes."""
    live: dict[str, Action] = {}
    latest: Action = {}
    try:
        for file in _log_files(store.children(posixpath.join(root, LOG)), root):
            actions = _actions(store, file)
            # One commit may remove a file and add it again, in either order.
            for action in actions:
                if action.get("remove"):
                    live.pop(unquote(action["remove"]["path"]), None)
            for action in actions:
                if added := action.get("add"):
                    live[unquote(added["path"])] = added | {"stats": None}  # They take most of the memory.
                latest |= {name: one for name, one in action.items() if one}
        feature = _unreadable(live, latest)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DetextError(f"The Delta Lake table {root} has a damaged log ({error!r}). {REMEDY}") from error
    if feature:
        raise DetextError(f"The Delta Lake table {root} has {feature}, which DeText does not read. {REMEDY}")
    return set(live)


def _log_files(entries: Iterable[File], root: str) -> list[File]:
    """Returns the parts of the latest whole checkpoint, and then every later commit."""
    commits, checkpoints = {}, defaultdict(list)
    for file in entries:
        if found := _COMMIT.fullmatch(file.name):
            commits[int(found[1])] = file
        elif found := _CHECKPOINT.fullmatch(file.name):
            checkpoints[int(found[1]), int(found[2] or 1)].append(file)
    start, count = max((key for key, parts in checkpoints.items() if len(parts) == key[1]), default=(-1, 0))
    later = sorted(version for version in commits if version > start)
    if not (count or later) or (later and later[-1] != start + len(later)):
        raise DetextError(f"The log of the Delta Lake table {root} lacks some of its versions. {REMEDY}")
    return checkpoints[start, count] + [commits[version] for version in later]


def _actions(store: Store, file: File) -> list[Action]:
    with store.open_read(file.path) as stream:
        content = stream.read()
    if file.name.endswith(".json"):
        return [json.loads(line) for line in content.splitlines() if line.strip()]
    import pyarrow.parquet as pq  # Slow to import, and most paths name no such table.

    checkpoint = pq.ParquetFile(io.BytesIO(content))
    return list(
        checkpoint.read([one for one in _ACTIONS if one in checkpoint.schema_arrow.names]).to_pylist()
    )


def _unreadable(live: dict[str, Action], latest: Action) -> str:
    """Names what the table needs beyond reading whole files below its folder; "" if nothing."""
    settings = dict(latest.get("metaData", {}).get("configuration") or {})
    if others := set(latest.get("protocol", {}).get("readerFeatures") or ()) - _FEATURES:
        return f"the feature {min(others)}"
    if settings.get("delta.columnMapping.mode", "none") != "none":
        return "column mapping"
    if "sidecar" in latest:
        return "a checkpoint with sidecar files"
    for path, added in live.items():
        if added.get("deletionVector"):
            return "deletion vectors"
        if re.match(r"/|\w+:/", path):
            return "files that it names by their full paths"
        if any(f"{name}=" not in path for name in dict(added.get("partitionValues") or {})):
            return "partitions that are not name=value folders"
    return ""
