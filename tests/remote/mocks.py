"""Loopback servers that speak enough of Google Cloud Storage, Azure Blob Storage and the Hub for the real clients."""

import base64
import gzip
import hashlib
import itertools
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

BUCKET = "bucket"
DATE = "Mon, 01 Jan 2024 00:00:00 GMT"


class Blob(NamedTuple):
    data: bytes
    version: int
    encoding: str = ""


class Server(ThreadingHTTPServer):
    """Holds one bucket. Its `requests` are the method and path of each, and `sent` counts the bytes of files."""

    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.blobs, self.requests, self.sent = {}, [], 0
        self.uploads, self.pending = defaultdict(bytes), {}
        self._versions = itertools.count(1)
        threading.Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients hang up on the requests that they no longer need."""

    def put(self, key, data, encoding=""):
        self.blobs[key] = Blob(data, next(self._versions), encoding)

    def list(self, prefix, delimiter):
        """The keys and the common prefixes, as object stores list them."""
        keys = sorted(key for key in [*self.blobs] if key.startswith(prefix))
        deeper = {key for key in keys if delimiter and "/" in key[len(prefix) :]}
        prefixes = {key[: key.index("/", len(prefix)) + 1] for key in deeper}
        return [key for key in keys if key not in deeper], sorted(prefixes)


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def serve(self):
        url = urlsplit(self.path)
        self.query, self.body = dict(parse_qsl(url.query)), self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append((self.command, url.path))
        self.route(url.path, self.server.blobs)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def log_message(self, *_):
        pass

    def reply(self, body=b"", status=200, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def reply_file(self, data, headers=()):
        headers, status = dict(headers), 200
        if wanted := self.headers["x-ms-range"] or self.headers["Range"]:
            first, last = map(int, re.findall(r"\d+", wanted))
            headers["Content-Range"] = f"bytes {first}-{min(last, len(data) - 1)}/{len(data)}"
            data, status = data[first : last + 1], 206 if first < len(data) else 416
        self.server.sent += len(data) * (self.command == "GET")
        self.reply(data, status, headers)


class Google(Handler):
    def describe(self, key):
        blob = self.server.blobs[key]
        about = {"name": key, "bucket": BUCKET, "size": str(len(blob.data)), "generation": str(blob.version)}
        return about | {"updated": "2024-01-01T00:00:00.000Z"} | ({"contentEncoding": "gzip"} if blob.encoding else {})

    def route(self, path, blobs):
        bucket, key, copy = re.search(r"/b/?([^/]*)(?:/o/?([^/]*))?(?:/rewriteTo/b/[^/]*/o/(.*))?", path).groups()
        key = key and unquote(key)
        if bucket != BUCKET or (key and key not in blobs):
            return self.reply({"error": {"code": 404, "message": "Not Found"}}, 404)
        if "upload_id" in self.query:
            self.server.put(key := bytes.fromhex(self.query["upload_id"]).decode(), self.body)
        elif self.query.get("uploadType") == "resumable":
            name = json.loads(self.body)["name"].encode().hex()
            return self.reply(headers={"Location": f"{self.server.url}{path}?upload_id={name}"})
        elif copy:
            self.server.put(unquote(copy), blobs[key].data)
            return self.reply({"done": True})
        elif self.command == "DELETE":
            del blobs[key]
            return self.reply(status=204)
        elif key is None:
            return self.reply({"name": BUCKET})
        elif not key:
            keys, prefixes = self.server.list(self.query.get("prefix", ""), self.query.get("delimiter"))
            return self.reply({"kind": "storage#objects", "items": [*map(self.describe, keys)], "prefixes": prefixes})
        elif self.query.get("alt") == "media":
            # An encoded object is served unpacked and whole, whatever range was asked for.
            blob = blobs[key]
            return self.reply(gzip.decompress(blob.data)) if blob.encoding else self.reply_file(blob.data)
        self.reply(self.describe(key))


class Azure(Handler):
    def refuse(self, code, message):
        body = f"<?xml version='1.0'?><Error><Code>{code}</Code><Message>{message}\nRequestId:1</Message></Error>"
        self.reply(body.encode(), 404, {"x-ms-error-code": code, "Content-Type": "application/xml"})

    def listing(self, blobs):
        keys, prefixes = self.server.list(self.query.get("prefix", ""), self.query.get("delimiter"))
        items = [f"<BlobPrefix><Name>{escape(prefix)}</Name></BlobPrefix>" for prefix in prefixes] + [
            f"<Blob><Name>{escape(key)}</Name><Properties><Last-Modified>{DATE}</Last-Modified>"
            f"<Etag>0x{blobs[key].version}</Etag><Content-Length>{len(blobs[key].data)}</Content-Length>"
            f"<Content-Encoding>{blobs[key].encoding}</Content-Encoding><BlobType>BlockBlob</BlobType></Properties></Blob>"
            for key in keys
        ]
        body = f'<EnumerationResults ServiceEndpoint="" ContainerName="{BUCKET}"><Delimiter>/</Delimiter><Blobs>'
        body += f"{''.join(items)}</Blobs><NextMarker/></EnumerationResults>"
        self.reply(body.encode(), headers={"Content-Type": "application/xml"})

    def route(self, path, blobs):
        bucket, _, key = unquote(path).removeprefix("/account/").partition("/")
        server, action = self.server, self.query.get("comp")
        if bucket != BUCKET:
            return self.refuse("ContainerNotFound", "The specified container does not exist.")
        if not key:
            return self.listing(blobs) if action == "list" else self.reply(headers={"ETag": '"0x0"'})
        if self.command == "PUT":
            if action == "block":
                server.uploads[key] += self.body
            elif source := self.headers["x-ms-copy-source"]:
                # A copy starts as an empty blob, and is done here once it has been asked for.
                server.pending[key] = unquote(source).partition(f"/{BUCKET}/")[2]
                server.put(key, b"")
                return self.reply(status=202, headers={"x-ms-copy-status": "pending"})
            else:
                server.put(key, server.uploads.pop(key, b"") if action == "blocklist" else self.body)
            return self.reply(status=201)
        if not (blob := blobs.get(key)):
            return self.refuse("BlobNotFound", "The specified blob does not exist.")
        if self.command == "DELETE":
            del blobs[key]
            return self.reply(status=202)
        if (source := server.pending.pop(key, None)) in blobs:
            server.put(key, blobs[source].data)
        headers = {"ETag": f'"0x{blob.version}"', "Last-Modified": DATE, "x-ms-blob-type": "BlockBlob"}
        self.reply_file(blob.data, headers | ({"Content-Encoding": "gzip"} if blob.encoding else {}))


class Hub(Handler):
    """The model repository user/model."""

    def describe(self, path):
        if blob := self.server.blobs.get(path):
            return {"type": "file", "path": path, "size": len(blob.data), "oid": hashlib.sha1(blob.data).hexdigest()}
        return {"type": "directory", "path": path, "oid": "0" * 40}

    def missing(self, what):
        self.reply({"error": what}, 404, {"X-Error-Code": what})

    def commit(self):
        for line in map(json.loads, self.body.splitlines()):
            if line["key"] == "file":
                self.server.put(line["value"]["path"], base64.b64decode(line["value"]["content"]))
            elif line["key"] == "deletedFile":
                del self.server.blobs[line["value"]["path"]]
        self.reply({"commitUrl": f"{self.server.url}/user/model/commit/{'1' * 40}", "commitOid": "1" * 40})

    def route(self, path, blobs):
        if not (match := re.fullmatch(r"(?:/api/models)?/user/model(?:/([\w-]+)/main/?(.*))?", path)):
            return self.missing("RepoNotFound")
        action, key = match[1], unquote(match[2] or "")
        if action == "resolve":
            if key not in blobs:
                return self.missing("EntryNotFound")
            return self.reply_file(
                blobs[key].data, {"ETag": f'"{self.describe(key)["oid"]}"', "X-Repo-Commit": "1" * 40}
            )
        if action == "tree":
            recursive = self.query.get("recursive", "").lower() == "true"
            keys, prefixes = self.server.list(f"{key}/" if key else "", not recursive)
            if key and not keys + prefixes:
                return self.missing("EntryNotFound")
            folders = {name[: slash.start()] for name in keys + prefixes for slash in re.finditer("/", name)}
            return self.reply([*map(self.describe, sorted(name for name in folders if len(name) > len(key)) + keys)])
        if action == "paths-info":
            paths = [value for name, value in parse_qsl(self.body.decode()) if name == "paths"]
            return self.reply([self.describe(path) for path in paths if path in blobs])
        if action == "preupload":
            files = json.loads(self.body)["files"]
            return self.reply({"files": [{**file, "uploadMode": "regular", "shouldIgnore": False} for file in files]})
        self.commit() if action == "commit" else self.reply({"id": "user/model", "sha": "1" * 40})
