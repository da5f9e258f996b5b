"""hdfs:// paths: through WebHDFS where Hadoop's configuration shows it, and else the `hdfs` command.

The command works on any cluster that the machine is set up for, but starts a JVM for every call.
"""

import contextlib
import errno
import os
import re
import select
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO
from xml.etree import ElementTree

from detext.errors import DetextError
from detext.storage.clients import Client, Entry, Step
from detext.storage.clients.webhdfs import WebHdfs
from detext.storage.retries import timeout_seconds
from detext.storage.urls import Url

_LISTED = re.compile(r"([d-])\S+\s+\S+\s+.+?\s(\d+) \d{4}-\d\d-\d\d \d\d:\d\d (.+)")
_LASTING_WORDS = ("Permission denied", "No such file", "quota", "Is a directory", "UnknownHost")
_STARTUP_FACTOR = 2  # The command gets a longer time-out than a connection, since it starts a JVM first.
_CHUNK_BYTES = 1 << 20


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
        stream = _Command("-cat", self._pattern(key))
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(stream.close)
            while offset and (chunk := stream.read(min(offset, _CHUNK_BYTES))):  # The command cannot seek.
                offset -= len(chunk)
            on_failure.pop_all()
        return stream

    def upload(self, content: BinaryIO, key: str, step: Step) -> None:
        # It gets the file itself. Were we killed, it would take the end of a pipe for that of the file.
        os.lseek(content.fileno(), 0, os.SEEK_SET)
        _dfs("-put", "-f", "-", self._pattern(key), content=content)

    def remove(self, key: str) -> None:
        _dfs("-rm", "-r", "-f", "-skipTrash", self._pattern(key))

    def is_transient(self, error: Exception) -> bool:
        is_lasting = any(word in str(error) for word in _LASTING_WORDS)
        return isinstance(error, OSError | subprocess.TimeoutExpired) and not is_lasting

    def _pattern(self, key: str) -> str:
        """Returns the key's URL with its glob characters escaped, because the command expands them."""
        return self._root + re.sub(r"[][*?{}\\]", r"\\\g<0>", key)

    def _listed(self, *arguments: str) -> Iterator[Entry]:
        with contextlib.suppress(FileNotFoundError):
            for found in filter(None, map(_LISTED.fullmatch, _dfs("-ls", *arguments).splitlines())):
                yield found[3].rpartition("/")[2], None if found[1] == "d" else int(found[2])


class _Command:
    """A running `hdfs dfs`, which counts as failed once it neither takes nor gives bytes for too long."""

    def __init__(self, *arguments: str, content: BinaryIO | None = None) -> None:
        self._content = content
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it.)
        self._process = subprocess.Popen(
            ["hdfs", "dfs", *arguments],
            bufsize=0,
            stdin=content or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,  # `hdfs` is a script, whose JVM must end with it.
        )

    def read(self, size: int) -> bytes:
        """Returns the next bytes of the output. At its end, raises if the command has failed."""
        assert self._process.stdout
        seconds = _STARTUP_FACTOR * timeout_seconds()
        output = select.poll()
        output.register(self._process.stdout, select.POLLIN)
        sent = self._sent()
        while not output.poll(1000 * seconds):
            before, sent = sent, self._sent()
            if sent == before:
                raise TimeoutError(f"the hdfs command timed out after {seconds:g} s without progress")
        if (chunk := self._process.stdout.read(size)) or not self._process.wait(seconds):
            return chunk
        self._errors.seek(0)
        message = self._errors.read().decode(errors="replace").strip()
        if "No such file or directory" in message:
            raise FileNotFoundError(errno.ENOENT, "No such file")
        raise OSError(message[-500:])

    def close(self) -> None:
        with self._errors, self._process:
            if self._process.poll() is None:
                os.killpg(self._process.pid, signal.SIGKILL)

    def _sent(self) -> int:
        """The command reads the file through our descriptor, whose position so shows its progress."""
        return os.lseek(self._content.fileno(), 0, os.SEEK_CUR) if self._content else 0


def _dfs(*arguments: str, content: BinaryIO | None = None) -> str:
    """Runs `hdfs dfs`, and returns its output."""
    with contextlib.closing(_Command(*arguments, content=content)) as command:
        return b"".join(iter(lambda: command.read(_CHUNK_BYTES), b"")).decode()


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
    if os.name != "posix":
        raise DetextError(f"{url.scheme}:// cannot use Hadoop's hdfs command on Windows. Use webhdfs://.")
    if not shutil.which("hdfs"):
        raise DetextError(f"{url.scheme}:// needs Hadoop's hdfs command on PATH. Add it, or use webhdfs://.")
    return HdfsCommand(url)
