"""Files on a web server. Its folders are pages of links, and its paths are percent-encoded."""

import io
import re
from contextlib import nullcontext
from html.parser import HTMLParser
from typing import Self
from urllib.parse import quote, unquote, urljoin, urlsplit

from tfwire.errors import AccessError, MissingFileError
from tfwire.files.location import Entry
from tfwire.files.remote.base import ReadOnly, redact
from tfwire.files.remote.location import RemoteLocation
from tfwire.files.remote.stores import Info

# Decoding this would turn one name into two.
_ENCODED_SLASH = re.compile("(%2[Ff])")


def _decoded(path: str) -> str:
    return unquote(_ENCODED_SLASH.sub(lambda slash: quote(slash[0]), path))


def _encoded(name: str) -> str:
    return "".join(part if odd % 2 else quote(part) for odd, part in enumerate(_ENCODED_SLASH.split(name)))


class _Links(HTMLParser):
    def __init__(self, page: bytes) -> None:
        super().__init__()
        self.targets: list[str] = []
        self.feed(page.decode(errors="replace"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


class WebLocation(ReadOnly, RemoteLocation):
    what = "to a web server"

    @property
    def address(self) -> str:
        """The query of the URL, which may hold a token, goes with every request."""
        return self.path + self.client.suffix

    @property
    def public_path(self) -> str:
        return _decoded(redact(self.path))

    def __truediv__(self, name: str) -> Self:
        return self.at(f"{self.path}/{_encoded(name)}")

    def __add__(self, suffix: str) -> Self:
        return self.at(self.path + _encoded(suffix))

    def failure(self, error: Exception) -> AccessError:
        # fsspec's `info` turns every failure, a busy server's too, into a missing file.
        cause = error.__cause__ if isinstance(error, FileNotFoundError) else error
        status = getattr(cause, "status", None)
        if status == 403:
            # A bucket that may not be listed answers so for a name that it does not have.
            return MissingFileError(f"{self}: no such file or folder, or no permission to read it (HTTP 403)")
        if status in (404, 410) or not isinstance(cause, Exception):
            return super().failure(FileNotFoundError())
        if status:
            return AccessError(f"{self}: the server answered HTTP {status} ({getattr(cause, 'message', '')})")
        return super().failure(cause)

    def info(self) -> Info:
        with self._calling() as fs:
            info = fs.info(self.address)
        is_page = info.get("mimetype") == "text/html" and not self.path.endswith((".html", ".htm"))
        return {**info, "name": self.path, "type": "directory" if is_page else "file"}

    def _entry(self, info: Info) -> Entry:
        entry = super()._entry(info)
        self.client.last_seen[self.path] = (entry.size, entry.version)
        return entry

    def children(self) -> list[Info]:
        """The links that lead one level down. The others sort the page, lead up, or lead elsewhere."""
        with self._calling() as fs:
            # A cache in front of the server must not keep the page.
            page = getattr(fs, "fs", fs).cat_file(f"{self.path}/{self.client.suffix}")
        here = urlsplit(f"{redact(self.path)}/")
        found: dict[str, Info] = {}
        for target in _Links(page).targets:
            try:
                link = urlsplit(urljoin(here.geturl(), target))
            except ValueError:
                continue
            folder, _, name = link.path.removesuffix("/").rpartition("/")
            if (
                link.netloc == here.netloc
                and _decoded(f"{folder}/") == _decoded(here.path)
                and _decoded(name).strip(".")
            ):
                kind = "directory" if link.path.endswith("/") else "file"
                found[_decoded(name)] = {"name": f"{self.path}/{name}", "size": None, "type": kind}
        return list(found.values())

    def fetch(self, offset: int, size: int) -> bytes:
        """A server that ignores ranges sends the whole file, which is then kept for the reads that follow."""
        copy = self.client.copies[self.path, self.client.last_seen.get(self.path), "ranges ignored"]
        # Until the server has answered a range, threads take turns, or else each might be sent the whole file.
        with nullcontext() if self.client.serves_ranges else copy.lock:
            if not copy.is_filled:
                data = super().fetch(offset, size)
                if len(data) <= size:
                    self.client.serves_ranges |= offset > 0
                    return data
                copy.fill(lambda: io.BytesIO(data))
        return copy.read(offset, size)
