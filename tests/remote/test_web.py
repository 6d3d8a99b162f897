import gzip
import os
import socket
import struct
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import tfwire
from tests import logs
from tfwire.errors import AccessError, TfwireWarning
from tfwire.records import chunks


@pytest.fixture
def logdir(tmp_path):
    for run in ("a", "b/c"):
        logs.write(tmp_path / "logs" / run, logs.curve("x", range(100)))
    return tmp_path / "logs"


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


def misbehaving(part, act):
    """A handler that calls `act` instead of answering for paths that end with `part`."""

    class Handler(Ranges):
        def do_GET(self):
            return act(self) if self.path.endswith(part) else super().do_GET()

        def do_HEAD(self):
            return act(self) if self.path.endswith(part) else super().do_HEAD()

    return Handler


def reset(handler):
    handler.connection.setsockopt(
        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("hh" if os.name == "nt" else "ii", 1, 0)
    )
    os.close(handler.connection.detach()) if os.name == "posix" else handler.connection.close()


@pytest.mark.parametrize("part", ["/b/c/", f"/b/c/{logs.NAME}"])
@pytest.mark.parametrize(
    "act", [reset, *(lambda handler, code=code: handler.send_error(code) for code in (403, 404, 503))]
)
def test_a_run_that_cannot_be_listed_is_named(logdir, serve, part, act):
    url = f"http://{serve(misbehaving(part, act))}/logs"
    with pytest.warns(TfwireWarning, match="b/c"):
        assert set(tfwire.read_scalars(url)["run"].to_pylist()) == {"a"}
    with pytest.raises(tfwire.TfwireError, match="b/c"):
        tfwire.read_scalars(url, strict=True)


def test_a_busy_server_has_not_lost_the_shard(tmp_path, serve):
    tfwire.save_checkpoint(tmp_path / "m", {"w": np.ones(3)})
    url = f"http://{serve(misbehaving('-of-00001', lambda handler: handler.send_error(503)))}/m"
    for read in (tfwire.verify_checkpoint, lambda url: tfwire.open_checkpoint(url).load()):
        with pytest.raises(AccessError, match="HTTP 503"):
            read(url)


def test_a_bucket_that_forbids_what_it_does_not_have(tmp_path, serve):
    tfwire.save_checkpoint(tmp_path / "m", {"w": np.ones(3)})
    url = f"http://{serve(misbehaving(('/m', '/'), lambda handler: handler.send_error(403)))}/m"
    assert tfwire.open_checkpoint(url)["w"].sum() == 3


def test_names_are_decoded(tmp_path, serve):
    runs = ["100%", "a%20b", "lr=0.1 #2", "größe"]
    for run in runs:
        logs.write(tmp_path / "my logs" / run, logs.curve("x", [1]))
    tfwire.save_checkpoint(tmp_path / "my logs" / runs[2] / "step #1", {"w": np.ones(3)})
    host = serve(Ranges)
    for folder in ("my%20logs", "my logs/"):
        assert tfwire.read_scalars(f"http://{host}/{folder}")["run"].to_pylist() == sorted(runs)
    assert tfwire.open_checkpoint(f"http://{host}/my%20logs/lr=0.1%20%232")["w"].sum() == 3


def test_only_links_that_lead_down_are_followed(logdir, serve):
    links = ["?C=N;O=D", "/", "../", "./", "#top", "mailto:a@b", "http://[", "%2e%2e/", "http://127.0.0.1:1/logs/x/"]
    links += ["./a/", "a/?view=list", "/logs/b/"]
    (logdir / "index.html").write_text("".join(f'<a href="{link}">link</a>' for link in links))
    assert list(tfwire.list_runs(f"http://{serve(Ranges)}/logs")) == ["a", "b/c"]


def test_a_token_goes_with_every_request(tmp_path, serve):
    class Guarded(Ranges):
        def translate_path(self, path):
            return super().translate_path(path if path.endswith("?token=1") else "/nothing")

    tfwire.save_checkpoint(tmp_path / "model" / "m", {"w": np.ones(3)})
    host = serve(Guarded)
    assert [tfwire.open_checkpoint(f"http://{host}/{path}?token=1")["w"].sum() for path in ("model", "model/m")] == [
        3,
        3,
    ]


def test_a_server_without_ranges_sends_a_file_once(logdir, serve, monkeypatch):
    class Counting(SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            super().do_GET()

    asked = []
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 5000)
    logs.write(logdir / "long", logs.curve("x", range(5000)))
    assert len(tfwire.read_scalars(f"http://{serve(Counting)}/logs/long/{logs.NAME}")) == 5000
    assert len(asked) == 1


@pytest.mark.parametrize("always", [False, True])
def test_a_server_that_compresses(logdir, serve, monkeypatch, always):
    class Compressing(Ranges):
        def do_GET(self):
            if not (always or "gzip" in self.headers["Accept-Encoding"]):
                return super().do_GET() if self.command == "GET" else super().do_HEAD()
            data = gzip.compress((logdir / "a" / logs.NAME).read_bytes())
            first, last = map(int, (self.headers["Range"] or f"bytes=0-{len(data)}")[6:].split("-"))
            self.send_response(200)
            self.send_header("Content-Encoding", "gzip")
            self.end_headers()
            self.wfile.write(data[first : last + 1] * (self.command == "GET"))

        do_HEAD = do_GET

    monkeypatch.setattr(chunks, "CHUNK_BYTES", 500)
    assert tfwire.read_scalars(f"http://{serve(Compressing)}/logs/a/{logs.NAME}") == tfwire.read_scalars(logdir / "a")


@pytest.mark.parametrize("handler", [Ranges, SimpleHTTPRequestHandler])
def test_a_replaced_file_is_noticed_by_its_time(tmp_path, serve, handler):
    tfwire.save_checkpoint(path := tmp_path / "m.safetensors", {"w": np.ones(3)})
    os.utime(path, (1e9, 1e9))
    checkpoint = tfwire.open_checkpoint(url := f"http://{serve(handler)}/m.safetensors")
    tfwire.save_checkpoint(path, {"w": np.zeros(3)}, overwrite=True)
    with pytest.raises(AccessError, match="was changed"):
        checkpoint["w"]
    assert tfwire.open_checkpoint(url)["w"].sum() == 0


def test_a_web_server_takes_no_output(logdir, serve, cli):
    assert "cannot write to a web server" in cli("export", logdir, "-o", f"http://{serve(Ranges)}/a.csv").err
