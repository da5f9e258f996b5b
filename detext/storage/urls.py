"""Takes credentials out of URLs, so that the rest of the program cannot log or store them."""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl

from detext.errors import DetextError

_S3 = re.compile(r"(s3[an]?)://([^:/@]+):([^@]+)@(?:([^/@]+)@)?([^/@]+)(/.*)?", re.DOTALL)
_WEBHDFS = re.compile(r"webhdfs://(?:([^/@]+)@)?([^/?]+)(/.*?)?(?:\?([\w.]+=[^/]*))?", re.DOTALL)

# The credentials that `admit` took out of URLs, by scheme and by bucket or host.
_credentials: dict[tuple[str, str], dict[str, str]] = {}


class Url(NamedTuple):
    """The parts of a remote path: scheme://authority/key."""

    scheme: str
    authority: str  # A bucket, or host:port.
    key: str  # With no slash at either end.

    @classmethod
    def of(cls, path: str) -> "Url":
        scheme, _, rest = path.partition("://")
        authority, _, key = rest.partition("/")
        return cls(scheme, authority, key.strip("/"))

    @property
    def credentials(self) -> dict[str, str]:
        return _credentials.get((self.scheme, self.authority), {})


def is_remote(path: str) -> bool:
    return "://" in path


def admit(paths: str) -> str:
    """Returns a path, or comma-separated paths, without credentials. Those are kept for the client."""
    return ",".join(map(_admit, paths.split(","))) if is_remote(paths) else paths


def _admit(path: str) -> str:
    if found := _S3.fullmatch(path.strip()):
        scheme, key_id, secret, endpoint, bucket, key = found.groups()
        _credentials[scheme, bucket] = {"aws_access_key_id": key_id, "aws_secret_access_key": secret}
        if endpoint:
            _credentials[scheme, bucket]["endpoint_url"] = f"https://{endpoint}"
        return f"{scheme}://{bucket}{key or ''}"
    if (found := _WEBHDFS.fullmatch(path.strip())) and (found[1] or found[4]):
        user, host, key, query = found.groups()
        _credentials["webhdfs", host] = dict(parse_qsl(query or ""))
        if user:
            _credentials["webhdfs", host]["user.name"] = user.partition(":")[0]
        return f"webhdfs://{host}{key or ''}"
    if path.strip().startswith(("gs://", "hdfs://", "viewfs://")) and "@" in Url.of(path).authority:
        raise DetextError(f"{path}: this store takes no credentials in its URL. Put them in the environment.")
    return path.removeprefix("file://")
