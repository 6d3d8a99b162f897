"""Asking a viewer what its page would, without a browser."""

import http.client
import json
import sys
import time
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

import tfwire
from tests.pages import unpack


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


def eventually(check, seconds=20):
    """The first result of `check` that is true."""
    end = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return result


def between_looks(change, *arguments):
    """Delete or move what a viewer watches. Windows refuses that in the moment when the viewer looks at the file."""

    def attempt():
        with suppress(*[OSError] * (sys.platform == "win32")):
            change(*arguments)
            return True

    eventually(attempt, seconds=5)


class Client:
    """It connects to the loopback address, whatever the URL's host or the Host header says."""

    def __init__(self, url, port=None):
        parts = urlsplit(url)
        self.port, self.base, self.query = port or parts.port, parts.path, parts.query

    def connect(self):
        return closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=20))

    def address(self, path):
        return f"{self.base}{path}{'&' if '?' in path else '?'}{self.query}"

    def raw(self, target, body=None, **headers):
        with self.connect() as connection:
            connection.request("GET" if body is None else "POST", target, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path="", **headers):
        return self.raw(self.address(path), **headers)

    def post(self, name, question):
        return self.raw(self.address(f"api/{name}"), json.dumps(question).encode())

    def ask(self, name, **question):
        reply = self.post(name, question)
        assert reply.status == 200, reply.body
        return unpack(reply.body)

    def catalogue(self, check=lambda _: True):
        """Once all is loaded and `check` holds."""
        return eventually(lambda: not (found := self.ask("catalogue"))["loading"] and check(found) and found)

    def ids(self):
        return {run["name"]: run["id"] for run in self.catalogue()["runs"]}

    def chart(self, tag, **question):
        question = question if {"runs", "groups"} & question.keys() else question | {"runs": list(self.ids().values())}
        return self.ask("curves", charts=[{"tag": tag, **question}])["charts"][0]

    @contextmanager
    def events(self):
        with self.connect() as connection:
            connection.request("GET", self.address("api/changes"))
            with connection.getresponse() as response:
                yield (json.loads(line[5:]) for line in response if line.startswith(b"data:"))


@contextmanager
def serving(path, **options):
    with tfwire.serve(path, port=0, **options) as server:
        yield Client(server.url, server.port)
