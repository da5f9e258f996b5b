"""Real servers of the S3 and GCS protocols on loopback, with dummy keys and no metadata look-ups."""

import contextlib
import socket
import subprocess
import sys
import uuid

import pytest

from test.cluster.conftest import forks, tasks  # noqa: F401
from test.cluster.harness import free_addresses, wait_until

GCS_SERVER = """
import sys, time
from gcp_storage_emulator.server import create_server
create_server("127.0.0.1", int(sys.argv[1]), in_memory=True).start()
time.sleep(3600)
"""


@contextlib.contextmanager
def serving(*argv):
    """Runs a server whose last argument is its port, and yields its address."""
    [address] = free_addresses(server=1)["server"]
    port = int(address.rpartition(":")[2])

    def is_listening():
        assert process.poll() is None, "the server ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, *argv, str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(is_listening)
            yield address
        finally:
            process.kill()


@pytest.fixture(scope="session")
def s3_server():
    with serving("-m", "moto.server", "-H", "127.0.0.1", "-p") as address:
        yield address


@pytest.fixture(scope="session")
def gcs_server():
    with serving("-c", GCS_SERVER) as address:
        yield address


@pytest.fixture
def dummy_keys(monkeypatch, tmp_path):
    settings = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "DEFAULT_REGION": "us-east-1"}
    settings |= {"EC2_METADATA_DISABLED": "true"}
    settings |= {"CONFIG_FILE": str(tmp_path / "none"), "SHARED_CREDENTIALS_FILE": str(tmp_path / "none")}
    for name, value in settings.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT", raising=False)
    monkeypatch.setenv("NO_GCE_CHECK", "true")


@pytest.fixture
def s3_api(s3_server, dummy_keys, monkeypatch):
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{s3_server}")
    return boto3.Session().client("s3")


@pytest.fixture
def s3(s3_api):
    """The URL of a new bucket."""
    bucket = f"b{uuid.uuid4().hex}"
    s3_api.create_bucket(Bucket=bucket)
    return f"s3://{bucket}"


@pytest.fixture
def gcs(gcs_server, dummy_keys, monkeypatch):
    import google.cloud.storage
    from google.auth.credentials import AnonymousCredentials

    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://{gcs_server}")
    client = google.cloud.storage.Client("dummy", AnonymousCredentials())
    return f"gs://{client.create_bucket(f'b{uuid.uuid4().hex}').name}"
