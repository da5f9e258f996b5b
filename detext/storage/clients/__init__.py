"""One client for each kind of remote store. Each call has a time-out, and `RemoteStore` retries it.

Each is imported on first use, because each needs a library that most users lack. smart-open serves only to
read: it cannot list or remove, retries an upload by a fixed rule, and waits for HDFS without a time-out.
"""

import importlib
import threading
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, Protocol

from detext.errors import DetextError
from detext.storage.urls import Url

# For each URL scheme: the client's module, and the extra that installs its library.
_KINDS = {
    **dict.fromkeys(("s3", "s3a", "s3n"), ("s3", "s3")),
    "gs": ("gcs", "gcs"),
    "webhdfs": ("webhdfs", "hdfs"),
    **dict.fromkeys(("hdfs", "viewfs"), ("hdfs", "hdfs")),
}

# A name, and its size or None for a folder.
Entry = tuple[str, int | None]
# Runs one step of an upload and returns its result. It retries that step alone.
Step = Callable[[Callable[[], Any]], Any]


class Client(Protocol):
    """The calls to one bucket or host of a remote store.

    Keys have no slash at either end. Any call may raise the library's own errors.
    """

    seconds_between_polls: float

    def stat(self, key: str) -> Entry | None: ...

    def list(self, key: str) -> Iterator[Entry]:
        """Yields what lies directly in a folder, from all pages of the listing."""

    def open(self, key: str, offset: int) -> Any:
        """Opens a file at `offset`, and returns an object with `read(size)` and `close()`."""

    def upload(self, content: BinaryIO, key: str, step: Step) -> None:
        """Writes a file atomically: readers see the old file or the whole new one."""

    def remove(self, key: str) -> None:
        """Removes a file, or a folder with its content."""

    def is_transient(self, error: Exception) -> bool:
        """Whether the error is transient, so that the same call may succeed later."""


_clients: dict[tuple[object, ...], Client] = {}
_lock = threading.Lock()


def client_for(url: Url) -> Client:
    """Returns the client for the URL's bucket or host. It is made on first use, and then shared."""
    if url.scheme not in _KINDS:
        raise DetextError(
            f"{url.scheme}:// is not supported. Use a local path, or {'://, '.join(_KINDS)}://."
        )
    module, extra = _KINDS[url.scheme]
    identity = (url.scheme, url.authority, *url.credentials.values())
    with _lock:
        if identity not in _clients:
            try:
                _clients[identity] = importlib.import_module(f"{__name__}.{module}").connect(url)
            except ImportError as error:
                raise DetextError(
                    f"{url.scheme}:// needs {error.name}. Install DeText with its [{extra}] extra: "
                    f"in its checkout, pip install '.[{extra}]' or './packaging/serve[{extra}]'."
                ) from error
        return _clients[identity]
