import importlib.util
import socket
import subprocess
import sys
import time
import uuid

import pytest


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

    variables = {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "EC2_METADATA_DISABLED": "true"}
    for name, value in {**variables, "ENDPOINT_URL": s3_endpoint, "DEFAULT_REGION": "us-east-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    fs, bucket = s3fs.S3FileSystem(endpoint_url=s3_endpoint), f"s3://b{uuid.uuid4().hex}"
    fs.mkdir(bucket)
    return fs, bucket
