"""The viewer's routes. They load no heavy library, so the page is served while the viewer still imports those."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Route

from tfwire.errors import LimitError, MissingFileError, TfwireError, UnknownNameError, UsageError
from tfwire.files.system import THREADS
from tfwire.files.workers import Workers
from tfwire.text import printable
from tfwire.units import format_bytes
from tfwire.views.web.frontend import document

if TYPE_CHECKING:
    from tfwire.views.web.viewer import Viewer

MAX_REQUEST_BYTES = 8 << 20
# The least time between two events to one page, and the most, after which a proxy might close the stream.
_EVENT_SECONDS, _KEEP_ALIVE_SECONDS = 0.1, 15
_STATUS = {UsageError: 400, MissingFileError: 404, UnknownNameError: 404, LimitError: 413}
_RANGE = re.compile(r"bytes=(\d{1,18})-(\d{0,18})")
# Whatever a log holds, a browser that opens it directly runs nothing.
_MEDIA_HEADERS = {"Content-Security-Policy": "default-src 'none'; sandbox", "Accept-Ranges": "bytes"}


def _refusal(_: Request, error: Exception) -> Response:
    status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 422)
    return PlainTextResponse(printable(error), status)


async def _question(request: Request) -> object:
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_REQUEST_BYTES:
            raise LimitError(f"a request may have at most {format_bytes(MAX_REQUEST_BYTES)}")
    try:
        return json.loads(body or b"{}")
    except (ValueError, RecursionError) as error:
        raise UsageError(f"the request is not JSON: {error}") from None


class App:
    """Answers on worker threads, so that a long answer never holds up the page or its events."""

    def __init__(self, title: str, prefix: str, viewer: Future[Viewer]) -> None:
        self._page, self._viewer = document(title), viewer
        # Checkpoints and memory records take seconds to read, so they must not use up the threads of the charts.
        self._workers, self._slow_workers = (ThreadPoolExecutor(count, "tfwire-answer") for count in (THREADS + 2, 2))
        # All pages share these. The allocator keeps freed memory for each thread, so more threads would cost memory.
        self._chart_workers = Workers(THREADS)
        self._loop: asyncio.AbstractEventLoop | None = None
        self._changed, self._closing = asyncio.Event(), False
        routes = [
            Route(f"{prefix}/", self._index),
            Route(f"{prefix}/api/changes", self._changes),
            Route(f"{prefix}/api/media", self._media),
            Route(f"{prefix}/api/{{name}}", self._answer, methods=["POST"]),
            *([Route(prefix, self._to_index)] if prefix else []),
        ]
        self.routes = Starlette(routes=routes, exception_handlers={TfwireError: _refusal, ClientDisconnect: _refusal})
        # Starlette's own redirects are absolute, which is wrong behind a proxy.
        self.routes.router.redirect_slashes = False

    def notify(self) -> None:
        """Tell the open pages that the viewer has changed. Any thread may call this."""
        if self._loop:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._wake)

    def end_streams(self) -> None:
        self._closing = True
        self.notify()

    def close(self) -> None:
        for workers in (self._workers, self._slow_workers, self._chart_workers):
            workers.shutdown(cancel_futures=True)

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def _ask[T](self, ask: Callable[[Viewer], T], slow: bool = False) -> T:
        workers = self._slow_workers if slow else self._workers
        return await asyncio.wrap_future(workers.submit(lambda: ask(self._viewer.result())))

    async def _index(self, _: Request) -> Response:
        return HTMLResponse(self._page)

    async def _to_index(self, request: Request) -> Response:
        path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
        return RedirectResponse(f"./{path.rpartition('/')[2]}/{'?' * bool(query)}{query}")

    async def _answer(self, request: Request) -> Response:
        name, question = request.path_params["name"], await _question(request)
        slow = name == "details"
        packet = await self._ask(lambda viewer: viewer.answer(name, question, self._chart_workers), slow)
        return Response(packet, media_type="application/octet-stream")

    async def _media(self, request: Request) -> Response:
        content_type, data = await self._ask(lambda viewer: viewer.media(request.query_params.get("key", "")))
        # A browser can seek in a sound only if it may ask for a part.
        if not (part := _RANGE.fullmatch(request.headers.get("range", ""))):
            return Response(data, headers=_MEDIA_HEADERS, media_type=content_type)
        first, last = int(part[1]), min(int(part[2] or len(data)), len(data) - 1)
        if first > last:
            raise HTTPException(416, headers={"Content-Range": f"bytes */{len(data)}"})
        headers = _MEDIA_HEADERS | {"Content-Range": f"bytes {first}-{last}/{len(data)}"}
        return Response(data[first : last + 1], 206, headers, content_type)

    async def _changes(self, _: Request) -> Response:
        self._loop = asyncio.get_running_loop()
        events = self._events(await self._ask(lambda viewer: viewer))
        # The header stops nginx from holding the events back.
        return StreamingResponse(events, headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream")

    async def _events(self, viewer: Viewer) -> AsyncIterator[str]:
        """Each event sums up all that happened since the last, so nothing queues up for a slow page."""
        told = None
        while not self._closing:
            changed = self._changed
            told, change = viewer.change_since(told)
            yield f"retry: 500\ndata: {json.dumps(change)}\n\n" if change else ":\n\n"
            await asyncio.sleep(_EVENT_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), _KEEP_ALIVE_SECONDS)
