"""hdfs:// paths: through WebHDFS where Hadoop's configuration shows it, and else the `hdfs` command.

The command works on any cluster that the machine is set up for, but starts a JVM for every call.
"""

import contextlib
import errno
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from typing import Any, BinaryIO
from xml.etree import ElementTree

import smart_open.hdfs

from detext.errors import DetextError
from detext.storage.clients import Client, Entry, skipped
from detext.storage.clients.webhdfs import WebHdfs
from detext.storage.store import PARTIAL
from detext.storage.urls import Url

_LISTED = re.compile(r"([d-])\S+\s+\S+\s+.+?\s(\d+) \d{4}-\d\d-\d\d \d\d:\d\d (.+)")
_LASTING_WORDS = ("Permission denied", "No such file", "quota", "Is a directory", "UnknownHost")


class HdfsCommand:
    """A `Client` that runs the `hdfs dfs` command."""

    seconds_between_polls = 10.0

    def __init__(self, url: Url) -> None:
        self._root = f"{url.scheme}://{url.authority}/"

    def stat(self, key: str) -> Entry | None:
        return next(((key, size) for _, size in self._listed("-d", self._pattern(key))), None)

    def list(self, key: str) -> Iterator[Entry]:
        return self._listed(self._pattern(key))

    def open(self, key: str, offset: int) -> Any:
        return skipped(_Download(self._pattern(key)), offset)

    def upload(self, content: BinaryIO, key: str) -> None:
        try:
            with smart_open.hdfs.open(self._pattern(key), "wb") as stream:
                shutil.copyfileobj(content, stream)
        except OSError:  # It has only the exit status. An empty upload fails alike, and gives the reason.
            _dfs("-put", "-f", "-", self._pattern(key + PARTIAL))
            self.remove(key + PARTIAL)
            raise

    def remove(self, key: str) -> None:
        _dfs("-rm", "-r", "-f", "-skipTrash", self._pattern(key))

    def is_transient(self, error: Exception) -> bool:
        return isinstance(error, OSError) and not any(word in str(error) for word in _LASTING_WORDS)

    def _pattern(self, key: str) -> str:
        """Returns the key's URL with its glob characters escaped, because the command expands them."""
        return self._root + re.sub(r"[][*?{}\\]", r"\\\g<0>", key)

    def _listed(self, *arguments: str) -> Iterator[Entry]:
        for line in _dfs("-ls", *arguments).splitlines():
            if found := _LISTED.fullmatch(line):
                yield found[3].rpartition("/")[2], None if found[1] == "d" else int(found[2])


class _Download:
    """A stream of one file from the `hdfs` command, which raises FileNotFoundError if it is missing."""

    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._stream = smart_open.hdfs.open(pattern, "rb")
        self.close = self._stream.close

    def read(self, size: int) -> bytes | None:
        try:
            return self._stream.read(size)
        except OSError:  # It holds only the exit status, so another command is asked for the reason.
            if not _dfs("-checksum", self._pattern):
                raise FileNotFoundError(errno.ENOENT, "No such file") from None
            raise


def _dfs(*arguments: str) -> str:
    """Runs `hdfs dfs`, and returns its output. A missing file is not an error."""
    done = subprocess.run(
        ["hdfs", "dfs", *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    if done.returncode and "No such file or directory" not in done.stderr:
        raise OSError(done.stderr.strip()[-500:])
    return done.stdout


def _settings() -> dict[str, str]:
    """Returns the properties in Hadoop's core-site.xml and hdfs-site.xml."""
    folder = os.environ.get("HADOOP_CONF_DIR") or os.path.join(
        os.environ.get("HADOOP_HOME", "/"), "etc", "hadoop"
    )
    settings = {}
    for name in ("core-site.xml", "hdfs-site.xml"):
        with contextlib.suppress(OSError, ElementTree.ParseError):
            for entry in ElementTree.parse(os.path.join(folder, name)).iter("property"):
                settings[entry.findtext("name", "").strip()] = entry.findtext("value", "").strip()
    return settings


def _web_address(url: Url, settings: dict[str, str]) -> str | None:
    """Returns the WebHDFS address of a lone name node with plain HTTP and simple security, or None."""
    home = Url.of(settings.get("fs.defaultFS", ""))
    is_plain = (
        settings.get("hadoop.security.authentication", "simple") == "simple"
        and settings.get("dfs.http.policy") != "HTTPS_ONLY"
        and settings.get("dfs.webhdfs.enabled") != "false"
        and not settings.get("dfs.nameservices")
    )
    address = settings.get("dfs.namenode.http-address")
    if not (
        address and is_plain and url.scheme == home.scheme == "hdfs" and url.authority in ("", home.authority)
    ):
        return None
    return address.replace("0.0.0.0", home.authority.partition(":")[0])


def connect(url: Url) -> Client:
    """Returns a WebHDFS client if Hadoop's configuration allows, and else one for the `hdfs` command."""
    if address := _web_address(url, _settings()):
        return WebHdfs(address, {})
    if not shutil.which("hdfs"):
        raise DetextError(f"{url.scheme}:// needs Hadoop's hdfs command on PATH. Add it, or use webhdfs://.")
    return HdfsCommand(url)
