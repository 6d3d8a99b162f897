"""A loopback server for each kind of store, behind the real client and with dummy credentials."""

import base64
import importlib.util
import os
import socket
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import fsspec
import pytest

from tests.remote import mocks

# The clients read these when they are imported. They keep them from asking a metadata server or reporting usage.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    HF_HUB_DISABLE_PROGRESS_BARS="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_DISABLE_XET="1",
    NO_GCE_CHECK="true",
)
# The stand-in for the Hub gets the client's default. A setting of years, as for a slow mirror, overflows in `select`.
os.environ.pop("HF_HUB_ETAG_TIMEOUT", None)


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Stops a client that would reach for any other host, and fails its test."""
    strays, look_up, connect = [], socket.getaddrinfo, socket.socket.connect

    def check(host):
        if host not in ("127.0.0.1", b"127.0.0.1", "localhost"):
            strays.append(host)
            raise AssertionError(f"tests must not reach {host}")

    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *a, **k: check(host) or look_up(host, *a, **k))
    monkeypatch.setattr(socket.socket, "connect", lambda self, address: check(address[0]) or connect(self, address))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield
    assert not strays


@pytest.fixture(scope="session")
def s3_endpoint():
    """A real S3 server on the loopback address."""
    if not all(map(importlib.util.find_spec, ("moto", "s3fs"))):
        pytest.skip("needs the s3-test extra")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while True:
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert server.poll() is None, "the S3 server did not start"
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture
def s3(s3_endpoint, monkeypatch):
    """The file system, and the URL of a new bucket. Commands find the server through the environment."""
    import s3fs

    variables = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy"}
    for name, value in {**variables, "ENDPOINT_URL": s3_endpoint, "DEFAULT_REGION": "us-east-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    fs, bucket = s3fs.S3FileSystem(endpoint_url=s3_endpoint), f"s3://b{uuid.uuid4().hex}"
    fs.mkdir(bucket)
    return fs, bucket


class Place(NamedTuple):
    """An empty place in a store. `put(name, data)` and `names()` reach it without tfwire."""

    url: str
    put: Callable[..., None]
    names: Callable[[], list[str]]
    server: Any = None


def mocked(url, server):
    return Place(url, server.put, lambda: sorted(server.blobs), server)


def on_disk(url, root):
    def put(name, data):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
        # These servers tell times in seconds, so each write is dated a second after the last.
        times.append(times[-1] + 1)
        os.utime(root / name, (times[-1], times[-1]))

    times = [time.time()]
    return Place(url, put, lambda: sorted(p.relative_to(root).as_posix() for p in root.rglob("*") if p.is_file()), root)


@pytest.fixture
def amazon(s3):
    fs, url = s3
    bucket = url.removeprefix("s3://")

    def names():
        return [item["Key"] for item in fs.call_s3("list_objects_v2", Bucket=bucket).get("Contents", [])]

    return Place(url, lambda name, data: fs.call_s3("put_object", Bucket=bucket, Key=name, Body=data), names, fs)


@pytest.fixture
def google(monkeypatch):
    pytest.importorskip("gcsfs")
    with mocks.Server(mocks.Google) as server:
        monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "anon", "project": "p", "endpoint_url": server.url})
        yield mocked(f"gs://{mocks.BUCKET}", server)


@pytest.fixture
def azure(monkeypatch):
    pytest.importorskip("adlfs")
    with mocks.Server(mocks.Azure) as server:
        login = (
            f"AccountName=account;AccountKey={base64.b64encode(b'dummy').decode()};BlobEndpoint={server.url}/account"
        )
        monkeypatch.setitem(fsspec.config.conf, "abfs", {"connection_string": login})
        yield mocked(f"az://{mocks.BUCKET}", server)


@pytest.fixture
def hub(monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    with mocks.Server(mocks.Hub) as server:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": server.url, "token": "dummy"})
        yield mocked("hf://user/model", server)


@pytest.fixture
def sftp(tmp_path, monkeypatch):
    pytest.importorskip("paramiko")
    from tests.remote.sftp import serving

    (root := tmp_path / "served").mkdir()
    options = {"look_for_keys": False, "allow_agent": False}
    monkeypatch.setitem(fsspec.config.conf, "sftp", options)
    with serving(root) as port:
        (root / "home").mkdir()
        yield on_disk(f"sftp://user:secret@127.0.0.1:{port}/home", root / "home")


@pytest.fixture
def ftp(tmp_path):
    pytest.importorskip("pyftpdlib")
    from pyftpdlib import authorizers, handlers, ioloop, servers

    (root := tmp_path / "served" / "home").mkdir(parents=True)

    class Handler(handlers.FTPHandler):
        authorizer = authorizers.DummyAuthorizer()

        def ftp_RNTO(self, path):
            """Like a server on Windows, this one renames only to a free name."""
            return self.respond("550 File exists.") if os.path.exists(path) else super().ftp_RNTO(path)

    Handler.authorizer.add_user("user", "secret", str(root.parent), perm="elradfmw")
    server, stop = servers.FTPServer(("127.0.0.1", 0), Handler, ioloop.IOLoop()), threading.Event()

    def serve():
        while not stop.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    (thread := threading.Thread(target=serve)).start()
    yield on_disk(f"ftp://user:secret@127.0.0.1:{server.address[1]}/home", root)
    stop.set()
    thread.join()
