"""The live viewer's port, guards and threads. Every server here listens on the loopback address."""

import gc
import html
import os
import signal
import socket
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

import tfwire
from tests import logs
from tests.cli.test_faults import snapshot
from tests.client import Client, between_looks, eventually, serving
from tfwire.errors import AccessError
from tfwire.views.web import server as module

PAGE = b"<html><script>alert(1)</script>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    sound = logs.event(0, {"tag": "a", "audio": {"content_type": "text/html", "encoded_audio_string": PAGE}})
    logs.write(folder / "logs", [*logs.curve("x", [1]), logs.image("i", 0, PAGE), logs.image("i", 1), sound])
    (folder / "secret.txt").write_text("outside")
    return folder / "logs"


@pytest.fixture(scope="module")
def client(folder):
    with serving(folder, title="<b>title") as client:
        client.catalogue()
        yield client


@pytest.fixture
def asked_to_bind(monkeypatch):
    """Notes each address that a server asks for, and gives it the loopback address instead."""
    asked, create = [], socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda to, **_: asked.append(to[0]) or create(("127.0.0.1", to[1])))
    monkeypatch.setattr(socket, "getfqdn", lambda: "node.example")
    monkeypatch.setattr(module.system, "host_name", lambda: "node")
    return asked


@pytest.mark.parametrize("path", ["", "api/changes", "api/media", "api/catalogue", "nothing"])
def test_nothing_is_served_without_the_token(client, path):
    for query, cookie in [("", ""), ("token=wrong", ""), ("token=%C3%A9", ""), ("", f"tfwire-token-{client.port}=no")]:
        reply = client.raw(f"/{path}?{query}", b"{}" if "catalogue" in path else None, Cookie=cookie)
        assert reply.status == 403 and b"token" in reply.body and "Set-Cookie" not in reply.headers


def test_the_token_becomes_a_cookie(client):
    reply = client.get()
    cookie, *attributes = reply.headers["Set-Cookie"].split("; ")
    assert attributes == ["HttpOnly", "SameSite=Lax"] and len(cookie.partition("=")[2]) == 48
    assert client.raw("/api/catalogue", b"{}", Cookie=cookie).status == 200
    assert b"&lt;b&gt;title" in reply.body and b"<b>title" not in reply.body
    assert client.query[6:].encode() not in reply.body and reply.headers["Referrer-Policy"] == "no-referrer"


def test_the_host_header_must_be_a_name_of_the_server(client, folder):
    for host in ("localhost:9999", "LOCALHOST", "127.0.0.1:1", "[::1]:6006"):
        assert client.get(Host=host).status == 200
    for host in (
        "other.example",
        "localhost.other.example",
        "127.0.0.1.other.example",
        "a@localhost",
        "localhost/x",
        "",
    ):
        assert (reply := client.get(Host=host)).status == 403 and b"--public-url" in reply.body
    with serving(folder, token=False) as open_to_all:
        assert (open_to_all.query, open_to_all.get().status, open_to_all.get(Host="other.example").status) == (
            "",
            200,
            403,
        )


def test_behind_a_proxy(folder):
    with tfwire.serve(folder, port=0, public_url="https://hub.example/proxy/{port}", token="a-token-1") as server:
        assert server.url == f"https://hub.example/proxy/{server.port}/?token=a-token-1"
        assert Client(server.url, server.port).raw("/?token=a-token-1", Host="hub.example").status == 200
    with serving(folder, path_prefix="/runs/one/") as client:
        assert client.base == "/runs/one/" and client.ids() == {".": 0}
        assert client.raw(f"/runs/one?{client.query}").headers["Location"] == f"./one/?{client.query}"
        assert client.raw(f"/?{client.query}").status == 404


def test_logged_media_cannot_run_as_a_page(client):
    first, second = client.ask("frames", kind="images", tag="i", frames=[[0, 0], [0, 1]])["frames"]
    (sound,) = client.ask("frames", kind="audio", tag="a", frames=[[0, 0]])["frames"]
    assert first["urls"] == [None]
    for url, type_ in [(second["urls"][0], "image/png"), (sound["clips"][0]["url"], "audio/wav")]:
        headers = client.get(url).headers
        assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == (type_, "nosniff")
        assert "sandbox" in headers["Content-Security-Policy"]


def test_it_serves_no_file_and_writes_none(client, folder):
    before = snapshot(folder.parent)
    paths = [
        "../secret.txt",
        "%2e%2e/secret.txt",
        logs.NAME,
        "api/media?key=../secret.txt",
        "api/media?key=2-1-0-0-0-0-0",
    ]
    assert {client.get(path).status for path in paths} == {404} and client.post("other", {}).status == 404
    with serving(folder.parent) as other:
        other.chart("x")
    assert snapshot(folder.parent) == before


def test_connections_are_limited(folder, monkeypatch):
    monkeypatch.setattr(module, "MAX_CONNECTIONS", 3)
    with serving(folder) as client:
        with client.events(), client.events():
            assert client.get().status == 503
        eventually(lambda: client.get().status == 200)


def test_it_moves_on_from_a_busy_default_port_only(folder, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        monkeypatch.setattr(module, "DEFAULT_PORT", port := busy.getsockname()[1])
        with tfwire.serve(folder) as server:
            assert port < server.port < port + 100 and server.url.startswith(f"http://127.0.0.1:{server.port}/?token=")
        with pytest.raises(AccessError, match=f"cannot listen on 127.0.0.1 port {port}: .*--port"):
            tfwire.serve(folder, port=port)


def test_closing_frees_the_port_the_threads_and_the_memory(folder):
    before = set(threading.enumerate())
    server = tfwire.serve(folder, port=0)
    client, index = Client(server.url), weakref.ref(server._viewer.result()._index)
    assert f'<iframe src="{html.escape(server.url)}"' in server._repr_html_() and server.url in repr(server)
    with client.events() as events:
        client.chart("x")
        server.close()
        assert list(events)
    server.close()
    gc.collect()
    # Threads that other tests left behind may end at any time.
    assert not set(threading.enumerate()) - before
    assert index() is None and server._repr_html_() is None
    with tfwire.serve(folder, port=server.port):
        pass


def test_a_page_that_has_gone_keeps_no_rows_in_memory(tmp_path):
    file = logs.write(tmp_path, logs.curve("x", [1]))
    # The command collects cycles seldom, so freeing must not wait for that.
    gc.disable()
    try:
        with tfwire.serve(tmp_path, port=0) as server:
            client, index = Client(server.url), server._viewer.result()._index
            client.catalogue()
            with client.events() as events:
                next(events)
                old = weakref.ref(index.snapshot)
            eventually(lambda: not server._uvicorn.server_state.tasks)
            between_looks(file.unlink)
            eventually(lambda: old() is None)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a folder"),
        (["logs", "--bind_all", "--host", "127.0.0.1"], "cannot be combined"),
        (["logs", "--port", "70000"], "from 0 to 65535"),
        (["logs", "--path_prefix", "/a/../{b}"], "plain path"),
        (["logs", "--public-url", "example.org"], "whole address"),
        (["logs", "--interval", "0"], "above 0"),
        (["logs", "--by", "lr", "--group", "x"], "not both"),
    ],
)
def test_wrong_usage(cli, asked_to_bind, arguments, message):
    status, _, err = cli("serve", *arguments)
    assert status == 2 and message in err and not asked_to_bind


@pytest.mark.parametrize(
    ("flags", "bound", "shown"), [([], "127.0.0.1", "127.0.0.1"), (["--bind_all"], "0.0.0.0", "node")]
)
def test_the_flags_of_tensorboard(cli, folder, asked_to_bind, monkeypatch, flags, bound, shown):
    replies = {}

    def look(server):
        client = Client(server.url, server.port)
        replies.update(runs=client.ids(), by_name=client.get(Host="node.example").status)
        raise KeyboardInterrupt

    monkeypatch.setattr(module.Server, "wait", look)
    status, out, err = cli("serve", "--logdir", folder, "--port=0", "--path_prefix", "/tb", *flags)
    assert (status, asked_to_bind, replies) == (130, [bound], {"runs": {".": 0}, "by_name": 200 if flags else 403})
    assert out.startswith(f"http://{shown}:") and "/tb/?token=" in out and "Ctrl-C" in err


@pytest.mark.posix
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_the_command_waits_for_logs_and_ends_at_a_signal(tmp_path, name, status):
    command = [sys.executable, "-m", "tfwire", "serve", tmp_path / "later", "--port", "0"]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"TFWIRE_TOKEN": "the-same-again"}, **options) as process:
        try:
            client = Client(process.stdout.readline().strip())
            assert client.query == "token=the-same-again" and "does not exist yet" in process.stderr.readline()
            logs.write(tmp_path / "later", logs.curve("x", [np.int64(3)]))
            eventually(lambda: client.chart("x")["step"].tolist() == [3])
            with client.events():
                process.send_signal(getattr(signal, name))
                assert process.wait(20) == status and "Traceback" not in process.stderr.read()
        finally:
            process.kill()


def test_the_page_is_served_before_a_heavy_library_is_imported():
    code = (
        "import sys, tfwire.cli.commands.serve, tfwire.views.web.server, tfwire.views.web.app, tfwire.views.web.guard"
    )
    check = "; sys.exit(bool({'numpy', 'pyarrow', 'google.protobuf'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code + check]).returncode == 0
