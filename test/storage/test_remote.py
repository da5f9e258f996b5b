"""Object stores. test/yarn does the same for HDFS."""

import gc
import gzip
import json
import random
import sys
import time
from pathlib import Path

import pytest

from detext import DetextError, storage
from detext.errors import redact
from detext.ingest.inputs import sampling
from detext.pipeline import stream
from test.ingest import reading
from test.storage.conftest import serving
from test.storage.relay import Relay
from test.support import write_tfrecord

NOISE = random.Random(0).randbytes(1 << 20)


@pytest.fixture(params=["s3", "gcs"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def relay(s3, s3_server, monkeypatch):
    relay = Relay(s3_server)
    monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
    yield relay
    relay.close()


def publish(path, content):
    with storage.publish(path, {}) as folder:
        storage.write_bytes(f"{folder}/inner/file", content)


def fetched(path):
    with storage.fetch(path) as (folder, _):
        return Path(folder, "inner/file").read_bytes()


def test_files_folders_and_globs(store):
    for name in ("a/p 1", "a/p2", "a/_SUCCESS", "a/.p2.crc", "a/deep/p3", "ab/p2", "empty"):
        storage.write_bytes(f"{store}/{name}", b"" if name == "empty" else name.encode())

    def names(paths):
        return [storage.read_bytes(file.path).decode() for file in storage.expand(paths, "train_file")]

    assert names(f"{store}/a/") == ["a/deep/p3", "a/p 1", "a/p2"]
    assert names(f"{store}/*/p?,{store}/empty") == ["a/p2", "ab/p2", ""]
    storage.remove(f"{store}/a")
    assert [entry.name for entry in storage.children(store)] == ["ab", "empty"]
    with pytest.raises(DetextError, match=f"Cannot read {store}/a/p2: No such file"):
        storage.read_bytes(f"{store}/a/p2")


def test_a_bundle_is_replaced_whole(store):
    publish(f"{store}/export", b"old")
    publish(f"{store}/export", b"new")
    assert fetched(f"{store}/export") == b"new"
    assert [entry.name for entry in storage.children(store)] == ["export"]


# moto, with the demands of MinIO before 2025 and its like: Content-MD5, and no newer checksum in an upload.
OLDER_SERVER = """
import base64, hashlib, io, sys
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug import Request, Response, run_simple

moto = DomainDispatcherApplication(create_backend_app)

def older(environ, start_response):
    request = Request(environ)
    body = request.get_data()
    environ["wsgi.input"] = io.BytesIO(body)
    has_md5 = request.headers.get("Content-MD5") == base64.b64encode(hashlib.md5(body).digest()).decode()
    if request.method == "PUT" and body:
        is_refused = not has_md5 or "x-amz-sdk-checksum-algorithm" in request.headers
    else:
        is_refused = "delete" in request.args and not has_md5
    refusal = Response("<Error><Code>MissingContentMD5</Code></Error>", 400)
    return (refusal if is_refused else moto)(environ, start_response)

run_simple("127.0.0.1", int(sys.argv[1]), older, threaded=True)
"""


@pytest.mark.slow
def test_a_server_that_requires_content_md5(dummy_keys, monkeypatch):
    import boto3

    with serving("-c", OLDER_SERVER) as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        api = boto3.Session().client("s3")
        api.create_bucket(Bucket="older")
        with pytest.raises(api.exceptions.ClientError, match="MissingContentMD5"):
            api.delete_objects(Bucket="older", Delete={"Objects": [{"Key": "a"}]})
        for content in (b"old", NOISE * 17):
            publish("s3://older/export", content)
            assert fetched("s3://older/export") == content
        storage.remove("s3://older/export")
        assert not storage.children("s3://older")


def test_gcs_needs_no_project(dummy_keys, monkeypatch, tmp_path):
    """A user's own credentials name none. The client is only made, and sends nothing."""
    user = {"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}
    (tmp_path / "user.json").write_text(json.dumps(user))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "user.json"))
    monkeypatch.setenv("API_ENDPOINT_OVERRIDE", "http://127.0.0.1:9")
    assert storage.seconds_between_polls("gs://no-project/run") > 0


@pytest.mark.slow
def test_a_listing_of_more_than_one_page(s3, s3_api):
    for number in range(1005):
        s3_api.put_object(Bucket=s3.removeprefix("s3://"), Key=f"parts/{number:04}", Body=b"x")
    assert [file.name for file in storage.expand(f"{s3}/parts", "train_file")] == [
        f"{n:04}" for n in range(1005)
    ]
    storage.remove(f"{s3}/parts")
    assert not storage.exists(f"{s3}/parts")


@pytest.mark.parametrize("megabytes", [1, 17])  # In one request, and in parts.
def test_an_outage_in_an_upload_or_a_download_loses_nothing(s3, relay, megabytes):
    relay.break_after(megabytes << 19, seconds=1)
    storage.write_bytes(f"{s3}/file", NOISE * megabytes)
    relay.break_after(megabytes << 19, seconds=1)
    assert storage.read_bytes(f"{s3}/file") == NOISE * megabytes
    assert relay.outages == 2


def test_an_outage_in_the_last_part_of_an_upload_repeats_only_that_part(s3, relay):
    relay.break_after(33 << 20, seconds=1)
    storage.write_bytes(f"{s3}/file", NOISE * 34)
    assert relay.outages == 1 and relay.bytes < 37 << 20
    assert storage.read_bytes(f"{s3}/file") == NOISE * 34


def test_a_large_file_goes_to_gcs_in_parts(gcs):
    storage.write_bytes(f"{gcs}/file", NOISE * 17)
    assert storage.read_bytes(f"{gcs}/file") == NOISE * 17


def test_a_file_that_goes_before_it_is_read_is_missing(store):
    storage.write_bytes(f"{store}/file", b"content")
    with storage.open_read(f"{store}/file") as stream:
        storage.remove(f"{store}/file")
        with pytest.raises(FileNotFoundError):
            stream.read()


@pytest.mark.parametrize(
    ("sent", "left"), [(0.5, NOISE), (1.5, NOISE[::-1])], ids=["in the spare", "in place"]
)
def test_a_lasting_outage_fails_the_upload_and_leaves_a_whole_bundle(s3, relay, monkeypatch, sent, left):
    monkeypatch.setenv("DETEXT_RETRY_SECONDS", "1")
    publish(f"{s3}/export", NOISE)
    relay.break_after(sent * len(NOISE), seconds=1000)
    with pytest.raises(DetextError, match=f"Cannot write {s3}/export"):
        publish(f"{s3}/export", NOISE[::-1])
    relay.mend()
    assert fetched(f"{s3}/export") == left


def test_a_lasting_error_is_not_retried(s3, logged):
    with pytest.raises(DetextError, match=r"NoSuchBucket|does not exist"):
        storage.write_bytes(f"{s3}-absent/file", b"x")
    assert logged == []


def test_a_log_reaches_the_store_while_it_is_open(s3):
    storage.write_bytes(f"{s3}/log", b"before ")
    log = storage.open_append(f"{s3}/log")
    log.write(b"during ")
    deadline = time.monotonic() + 60
    while storage.read_bytes(f"{s3}/log") != b"before during ":
        assert time.monotonic() < deadline
        time.sleep(0.2)
    log.write(b"after")
    log.close()
    assert storage.read_bytes(f"{s3}/log") == b"before during after"


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_shards_stream_through_a_bounded_cache_in_the_local_order(s3, relay, tmp_path, monkeypatch, compress):
    rng = random.Random(1)
    for shard in range(8):
        rows = [{"doc_text": [rng.randbytes(4000).hex(), "b\0"], "label": [1.0, 0.0]} for _ in range(40)]
        local = Path(write_tfrecord(tmp_path / f"part-{shard}", rows))
        local.write_bytes(compress(local.read_bytes()))
        storage.write_bytes(f"{s3}/train/{local.name}", local.read_bytes())
    size, cache = local.stat().st_size, tmp_path / "cache"
    cache.mkdir()
    monkeypatch.setenv("DETEXT_CACHE_MB", str(3.5 * size / 2**20))
    monkeypatch.setattr(sampling, "FULL_SCAN_BYTES", 0)
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 1)

    def source_of(path):
        return reading.source_of(path, cache)

    def epoch(source):
        dataset = stream.shuffled(source, seed=1, epoch=0)
        gc.collect()  # The dataset must keep its Python reader alive.
        return list(dataset.as_numpy_iterator())

    remote = source_of(f"{s3}/train")
    assert not remote.is_exact and not list(cache.iterdir())
    assert epoch(remote) == epoch(source_of(f"{tmp_path}/part-*"))
    assert len(list(cache.iterdir())) == 3
    before = relay.bytes
    epoch(remote)
    assert relay.bytes - before == pytest.approx(5 * size, rel=0.1)

    storage.remove(f"{s3}/train")
    with pytest.raises(DetextError, match=rf"Cannot read {s3}/train/part-\d: No such file"):
        list(remote.records())


def test_a_missing_client_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    monkeypatch.delitem(sys.modules, "detext.storage.clients.s3", raising=False)
    with pytest.raises(DetextError, match=r"pip install '\.\[s3\]'"):
        storage.exists("s3://never-reached/file")


@pytest.mark.parametrize(
    ("given", "clean"),
    [
        ("s3://KEY:se/cr+et@bucket/a@b", "s3://bucket/a@b"),
        ("s3://KEY:secret@localhost:9000@bucket/a,s3://other/b", "s3://bucket/a,s3://other/b"),
        ("webhdfs://me:secret@localhost:9870/a?delegation=secret", "webhdfs://localhost:9870/a"),
        ("webhdfs://localhost:9870/part-?", "webhdfs://localhost:9870/part-?"),
        ("hdfs://localhost:8020/user/me@REALM", "hdfs://localhost:8020/user/me@REALM"),
    ],
)
def test_credentials_are_taken_out_of_urls(given, clean):
    assert storage.admit(given) == clean == redact(clean)
    assert "secret" not in str(DetextError(f"{given!r} belongs to no flag")).replace("se/cr+et", "secret")
