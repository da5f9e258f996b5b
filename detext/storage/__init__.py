"""Files and folders, wherever they are. Paths are strings; only this package looks inside them."""

from detext.storage.appender import Appender, open_append
from detext.storage.bundles import (
    MANIFEST,
    DamagedBundle,
    bundled,
    fetch,
    is_bundle,
    publish,
    read_bundle,
    withdraw,
)
from detext.storage.cache import ShardCache, cache_bytes
from detext.storage.files import (
    children,
    exists,
    expand,
    explained,
    is_file,
    join,
    open_read,
    read_bytes,
    remove,
    seconds_between_polls,
    stat,
    walk,
    write_bytes,
    writing,
)
from detext.storage.lock import lock
from detext.storage.output_folders import output_folder
from detext.storage.scratch import remove_abandoned_scratch, scratch_folder
from detext.storage.shapes import NUMBER, has_shape
from detext.storage.store import File, Locked, is_lack_of_room
from detext.storage.streams import decoded, decompressed, open_seekable, open_text
from detext.storage.urls import admit, is_remote

__all__ = [
    "MANIFEST",
    "NUMBER",
    "Appender",
    "DamagedBundle",
    "File",
    "Locked",
    "ShardCache",
    "admit",
    "bundled",
    "cache_bytes",
    "children",
    "decoded",
    "decompressed",
    "exists",
    "expand",
    "explained",
    "fetch",
    "has_shape",
    "is_bundle",
    "is_file",
    "is_lack_of_room",
    "is_remote",
    "join",
    "lock",
    "open_append",
    "open_read",
    "open_seekable",
    "open_text",
    "output_folder",
    "publish",
    "read_bundle",
    "read_bytes",
    "remove",
    "remove_abandoned_scratch",
    "scratch_folder",
    "seconds_between_polls",
    "stat",
    "walk",
    "withdraw",
    "write_bytes",
    "writing",
]
