"""Who may talk to the viewer: a browser that used one of the server's own names, and that has the token."""

import ipaddress
import re
import secrets
from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HOST = re.compile(r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[\w.-]+))(?::(?P<port>\d{1,5}))?", re.ASCII)
_ON_EVERY_RESPONSE = {
    "Cache-Control": "no-store",
    # No other site may embed a logged image, and no address with the token in it is passed on.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_WRONG_HOST = (
    "This viewer does not answer to the host name in the address. Behind a proxy or under an alias, "
    "start it with --public-url (public_url=) and the address that the browser uses."
)
_NO_TOKEN = "This viewer needs its token. Open the whole address that `tfwire serve` printed, with ?token=... in it."


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


class Guard:
    """Stands before every route.

    A web site can point a name of its own at this machine, and its scripts could then read the answers. So the Host
    header must be one of `names` or a numeric address, which nobody can point elsewhere.
    """

    def __init__(self, app: ASGIApp, names: Collection[str], token: str | None) -> None:
        self._app, self._names, self._token = app, {"localhost", *map(str.lower, names)}, token

    def _is_token(self, offered: str) -> bool:
        return self._token is not None and secrets.compare_digest(ascii(offered), ascii(self._token))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, app, cookie = HTTPConnection(scope), self._app, None
        host = _HOST.fullmatch(request.headers.get("host", "").lower())
        if not host or not (host["name"] in self._names or _is_address(host["name"] or host["address"])):
            app = PlainTextResponse(_WRONG_HOST, 403)
        elif self._token is not None:
            # Browsers share cookies among the ports of a host, so each port needs a name of its own.
            name = f"tfwire-token-{host['port'] or 'default'}"
            if not self._is_token(request.cookies.get(name, "")):
                if not self._is_token(request.query_params.get("token", "")):
                    app = PlainTextResponse(_NO_TOKEN, 403)
                else:
                    # Without a Path, the cookie holds for the folder that the browser sees, whatever a proxy strips.
                    cookie = f"{name}={self._token}; HttpOnly; SameSite=Lax"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for header, value in _ON_EVERY_RESPONSE.items():
                    headers.setdefault(header, value)
                if cookie and headers.get("content-type", "").startswith("text/html"):
                    headers["Set-Cookie"] = cookie
            await send(message)

        await app(scope, receive, send_with_headers)
