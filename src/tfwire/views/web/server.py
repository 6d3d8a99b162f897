"""The live viewer's port and threads.

Starting is ordered for the first chart: open the port, serve the page, and only then import NumPy and Arrow and read
the logs, which goes on while the browser loads the page.
"""

from __future__ import annotations

import atexit
import errno
import html
import os
import re
import socket
import threading
from typing import TYPE_CHECKING, NamedTuple, Self
from urllib.parse import urlsplit

from tfwire.errors import AccessError, UsageError
from tfwire.files import Location, locate_all, system
from tfwire.names import NameFilter
from tfwire.units import first_few

if TYPE_CHECKING:
    from collections.abc import Iterable
    from concurrent.futures import Future

    from tfwire.files import PathArg, StorageOptions
    from tfwire.names import Names
    from tfwire.views.web.viewer import Viewer

DEFAULT_PORT, _PORTS_TRIED = 6006, 100
MAX_CONNECTIONS = 256
# Windows reports a port that is reserved or held exclusively as forbidden.
_BUSY = (errno.EADDRINUSE, errno.EACCES)
_EVERY_INTERFACE = ("", "0.0.0.0", "::")
_PREFIX, _TOKEN = re.compile(r"(/(?!\.\.?(/|$))[\w.~@+-]+)*", re.ASCII), re.compile(r"[\w.~-]{8,}", re.ASCII)


def _listen(host: str, port: int | None) -> socket.socket:
    if port is not None and not 0 <= port <= 65535:
        raise UsageError(f"a port is a number from 0 to 65535, not {port}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for number in range(DEFAULT_PORT, DEFAULT_PORT + _PORTS_TRIED) if port is None else [port]:
        try:
            listener = socket.create_server((host, number), family=family)
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (while")[0]
            if error.errno not in _BUSY:
                break
        else:
            # Connections inherit this. Without it, the body of each answer would wait 40 ms behind its headers.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise AccessError(f"cannot listen on {host} port {number}: {cause}; choose another with --host or --port")


def _token(token: bool | str) -> str | None:
    if isinstance(token, bool):
        return os.urandom(24).hex() if token else None
    if not _TOKEN.fullmatch(token):
        raise UsageError("a token has at least 8 characters, each a letter, a digit or one of - _ . ~")
    return token


class ViewOptions(NamedTuple):
    """What to show; `serve` describes these."""

    title: str
    runs: list[str] | None
    tags: list[str] | None
    group: str | None
    by: list[str] | None
    interval: float | None


class Server:
    """A running viewer, from `serve`. It ends with `close`, a `with` block or the program."""

    # The address to open, with the token.
    url: str
    port: int

    def __init__(
        self, host: str, port: int | None, path_prefix: str, public_url: str | None, token: bool | str
    ) -> None:
        self._prefix = f"/{path_prefix.strip('/')}".rstrip("/")
        if not _PREFIX.fullmatch(self._prefix):
            raise UsageError(f"a path prefix is a plain path such as /runs/viewer, not {path_prefix!r}")
        public = urlsplit(public_url or "")
        if public_url and not (public.scheme in ("http", "https") and public.hostname and not public.query):
            raise UsageError("the public URL is a whole address, such as https://example.org/proxy/6006/")
        self._token = _token(token)
        self._listener = _listen(host, port)
        self.port = self._listener.getsockname()[1]
        name = system.host_name() if host in _EVERY_INTERFACE else host
        self._names = [name, public.hostname or name, *([socket.getfqdn()] if host in _EVERY_INTERFACE else [])]
        base = public_url or f"http://{f'[{name}]' if ':' in name else name}:{self.port}{self._prefix}"
        self.url = base.replace("{port}", str(self.port)).rstrip("/") + "/" + (f"?token={self._token}" * bool(token))
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, locations: list[Location], choices: ViewOptions) -> None:
        """Connections have been queueing at the port, and are answered from now on."""
        import asyncio
        from concurrent.futures import Future

        import uvicorn

        from tfwire.views.web.app import App
        from tfwire.views.web.guard import Guard

        self._viewer: Future[Viewer] = Future()
        self._app = App(choices.title, self._prefix, self._viewer)
        config = uvicorn.Config(
            Guard(self._app.routes, self._names, self._token),
            http="h11",
            ws="none",
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            # The host program keeps its logging, and the token stays out of it.
            log_config=None,
            access_log=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_graceful_shutdown=2,
        )
        config.load()
        self._uvicorn = uvicorn.Server(config)
        self._threads = [
            threading.Thread(target=lambda: asyncio.run(self._uvicorn.serve([self._listener])), name="tfwire-http"),
            threading.Thread(target=self._watch, args=(locations, choices), name="tfwire-watch"),
        ]
        for thread in self._threads:
            thread.daemon = True
            thread.start()
        atexit.register(self.close)

    def _watch(self, locations: list[Location], choices: ViewOptions) -> None:
        try:
            from tfwire.views.web.viewer import Viewer

            viewer = Viewer(locations, choices, self._app.notify)
        except BaseException as error:
            self._viewer.set_exception(error)
            raise
        self._viewer.set_result(viewer)
        try:
            viewer.watch(self._stop)
        except RuntimeError:
            # Once the program is ending, Python refuses to start the reader's threads.
            if threading.main_thread().is_alive():
                raise
        finally:
            # After a fault, the pages must not go on looking live.
            self._app.end_streams()

    def wait(self) -> None:
        """Block until the server is closed, or Ctrl-C is pressed."""
        # On Windows, Ctrl-C does not end a wait that has no timeout.
        while all(thread.is_alive() for thread in self._threads) and not self._stop.wait(0.5):
            pass

    def close(self) -> None:
        """Free the port, the threads and the memory."""
        self._stop.set()
        atexit.unregister(self.close)
        if threads := self._threads:
            self._threads = []
            self._app.end_streams()
            self._uvicorn.should_exit = True
            for thread in threads:
                thread.join()
            self._app.close()
            del self._app, self._uvicorn, self._viewer
        self._listener.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<tfwire viewer{', closed' if self._stop.is_set() else f' at {self.url}'}>"

    def _repr_html_(self) -> str | None:
        if self._stop.is_set():
            return None
        url = html.escape(self.url)
        return (
            f'<iframe src="{url}" title="tfwire" style="width: 100%; height: 800px; border: 0"></iframe>'
            f'<a href="{url}" target="_blank" rel="noreferrer">Open in a new tab</a>'
        )


def serve(
    path: PathArg | Iterable[PathArg],
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    path_prefix: str = "",
    public_url: str | None = None,
    token: bool | str = True,
    title: str | None = None,
    runs: Names = None,
    tags: Names = None,
    group: str | None = None,
    by: Names = None,
    interval: float | None = None,
    storage_options: StorageOptions = None,
) -> Server:
    """Start the live viewer on the logs, checkpoints, memory records and data sets in and below some paths.

    It returns at once, and waits for a path that does not exist yet. The result has `url` and `close()`, and shows
    the viewer when a notebook cell ends in it.

    Args:
        host: The interface to listen on. "0.0.0.0" opens the viewer to other machines.
        port: None is 6006 or the next free port, and 0 is any free port.
        path_prefix: Serve below this path, for a proxy that passes it on.
        public_url: The address at which a proxy shows the viewer; "{port}" in it stands for the port.
        token: True makes one up, a text is used as given, and False lets in whoever can reach the port.
        title: The heading, which is otherwise the paths.
        runs, tags: Read only these, as in `read_scalars`.
        group, by: Open with the runs in groups, by a pattern as in `group_runs` or by these hyperparameters.
        interval: The seconds between two looks for changes. By default it goes by the store and the size of the folder.
        storage_options: Passed to fsspec for every URL.
    """
    locations = locate_all(path, storage_options)
    if group and by:
        raise UsageError("group by hyperparameters (--by) or by a pattern (--group), not both")
    if interval is not None and not interval > 0:
        raise UsageError(f"the interval is a number of seconds above 0, not {interval}")
    runs, tags, by = (None if names is None else NameFilter(names).patterns for names in (runs, tags, by))
    choices = ViewOptions(title or first_few(locations, 3), runs, tags, group, by, interval)
    server = Server(host, port, path_prefix, public_url, token)
    try:
        server.start(locations, choices)
    except BaseException:
        server.close()
        raise
    return server
