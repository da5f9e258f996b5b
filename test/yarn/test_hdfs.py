"""Storage on real HDFS, by each of the three ways to it."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from detext import storage
from detext.errors import DetextError
from detext.storage.clients import client_for
from detext.storage.urls import Url
from test.cluster.harness import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("yarn")]  # One cluster serves all.

ODD = "a b+c%20 $'é[1]*.txt"


@pytest.fixture
def folder(request, cluster, tmp_path, monkeypatch):
    way = getattr(request, "param", "hdfs by WebHDFS")
    root = "hdfs://"
    if way == "webhdfs":
        root = "webhdfs://" + cluster.setting("hdfs-site.xml", "dfs.namenode.http-address")
    elif way == "hdfs by the command":  # The name node's web address is not to be found.
        for name in ("core-site.xml", "log4j.properties"):
            shutil.copy(cluster.folder / "conf" / name, tmp_path)
        monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))
    path = f"{root}/{tmp_path.name}"
    assert type(client_for(Url.of(path))).__name__ == ("HdfsCommand" if "command" in way else "WebHdfs")
    return path


every_way = pytest.mark.parametrize(
    "folder", ["webhdfs", "hdfs by WebHDFS", "hdfs by the command"], indirect=True
)


@every_way
def test_files_are_written_replaced_listed_and_removed(folder):
    path, content = f"{folder}/deep/{ODD}", os.urandom(300_000)
    storage.write_bytes(path, b"")
    storage.write_bytes(path, content)
    assert storage.read_bytes(path) == content
    assert list(storage.walk(folder)) == [storage.File(path, len(content), False)]
    storage.remove(path)
    storage.remove(path)
    assert storage.children(f"{folder}/deep") == []
    with pytest.raises(DetextError, match="Check the path"):
        storage.read_bytes(path)


@every_way
def test_a_refusal_is_reported_at_once(folder, cluster, monkeypatch, logged):
    storage.write_bytes(f"{folder}/private", b"content")
    cluster.run("hdfs", "dfs", "-chmod", "600", f"/{Url.of(folder).key}/private")
    monkeypatch.setenv("HADOOP_USER_NAME", "guest")
    monkeypatch.setattr("detext.storage.clients._clients", {})
    with pytest.raises(DetextError, match="Permission denied: user=guest"):
        storage.write_bytes(f"{folder}/file", b"content")
    with pytest.raises(DetextError, match="Permission denied: user=guest"):
        storage.read_bytes(f"{folder}/private")
    assert not logged


@every_way
def test_a_file_that_goes_before_it_is_read_is_not_waited_for(folder):
    storage.write_bytes(f"{folder}/file", b"content")
    with storage.open_read(f"{folder}/file") as stream:
        storage.remove(f"{folder}/file")
        with pytest.raises(FileNotFoundError):
            stream.read()


def test_a_listing_spans_pages_and_passes_over_markers(folder, cluster):
    """The name node gives 1,000 entries a page. Folders are the cheapest ones to make."""
    names = [f"part-{number:04}" for number in range(1005)]
    cluster.run("hdfs", "dfs", "-mkdir", "-p", *(f"{folder}/{name}" for name in names))
    for name in ("_SUCCESS", ".data.crc", "data"):
        storage.write_bytes(f"{folder}/{names[-1]}/{name}", b"x")
    assert [child.name for child in storage.children(folder)] == names
    assert [file.name for file in storage.expand(f"{folder}/part-100?", "train_file")] == ["data"]


def test_a_reader_sees_the_old_file_or_the_new(folder):
    """As with the cards that tasks leave for each other."""
    path, versions = f"{folder}/card", [bytes([number]) * (100 + number % 7) for number in range(40)]
    storage.write_bytes(path, versions[0])
    seen = set()
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(lambda: [storage.write_bytes(path, version) for version in versions])
        while not writer.done():
            seen.add(storage.read_bytes(path))
        writer.result()
    assert len(seen) > 1
    assert seen <= set(versions)


def test_a_write_outlasts_safe_mode(folder, cluster, logged):
    cluster.run("hdfs", "dfsadmin", "-safemode", "enter")
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(storage.write_bytes, f"{folder}/file", b"content")
        try:
            wait_until(lambda: logged or writer.done())
        finally:
            cluster.run("hdfs", "dfsadmin", "-safemode", "leave")
        writer.result()
    assert "safe mode" in logged[0]
    assert storage.read_bytes(f"{folder}/file") == b"content"
