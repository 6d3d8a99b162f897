import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import tfwire
from tests import logs
from tfwire.records import chunks


@pytest.fixture
def logdir(tmp_path):
    for run in ("a", "b/c"):
        logs.write(tmp_path / "logs" / run, logs.curve("x", range(100)))
    return tmp_path / "logs"


def test_a_zip_archive(logdir, monkeypatch):
    archive = shutil.make_archive(logdir, "zip", logdir.parent, "logs")
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 500)
    assert tfwire.read_scalars(f"zip://logs::{archive}") == tfwire.read_scalars(logdir)
    assert list(tfwire.list_runs(f"zip://::{archive}")) == ["logs/a", "logs/b/c"]


class Ranges(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not self.headers["Range"] or os.path.isdir(self.translate_path(self.path)):
            return super().do_GET()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        with open(self.translate_path(self.path), "rb") as file:
            data = file.read()[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Length", len(data))
        self.end_headers()
        self.wfile.write(data)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    pytest.importorskip("aiohttp")
    monkeypatch.setattr(SimpleHTTPRequestHandler, "log_message", lambda *_: None)
    servers = []

    def start(handler):
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=tmp_path)))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01]).start()
        return f"127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.mark.parametrize("handler", [Ranges, SimpleHTTPRequestHandler])
def test_a_web_server(logdir, serve, handler, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 2000)
    host = serve(handler)
    assert tfwire.read_scalars(f"http://{host}/logs/a/{logs.NAME}") == tfwire.read_scalars(logdir / "a")
    assert tfwire.read_scalars(f"http://{host}/logs") == tfwire.read_scalars(logdir)


def test_credentials_stay_out_of_all_output(logdir, serve, cli):
    (logdir / "a" / logs.NAME).write_bytes(logs.records(logs.curve("x", [1, 2]))[:-1])
    url = f"http://user:secret@{serve(Ranges)}/logs/a/{logs.NAME}?token=secret"
    for command in (["show"], ["show", "--json"], ["verify"], ["export", "--with-file"], ["export", "--tag", "typo"]):
        _, out, err = cli(*command, url)
        assert "127.0.0.1" in out + err and "secret" not in out + err
    _, _, err = cli("show", url.replace("/a/", "/gone/"))
    assert "no such file" in err and "secret" not in err
