"""The viewer's HTML: the frame, styles and scripts of assets/ as one document, for both `serve` and `report`."""

import base64
import hashlib
import html
import posixpath
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from string import Template

from tfwire.text import printable

_STYLES = ("theme", "layout", "controls", "popups", "cards", "frames", "tables", "narrow", "print")
_IMPORT = re.compile(r'^import (?:(\{[^}]*\}) from )?"([^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:const|class|function|async function) (\w+))", re.MULTILINE)


def _asset(path: str) -> str:
    return (files("tfwire.views.web") / "assets" / path).read_text("utf-8")


def _add_module(path: str, modules: dict[str, str]) -> None:
    """Add an ES module, after those that it imports, as a function call that returns its exports.

    A report is one file, so its modules cannot import each other by address. Only bare imports, `import { a, b } from`
    and exported declarations are understood; the linter refuses cycles.
    """

    def linked(match: re.Match[str]) -> str:
        imported = posixpath.normpath(posixpath.join(posixpath.dirname(path), match[2]))
        if imported not in modules:
            _add_module(imported, modules)
        return f'const {match[1]} = modules["{imported}"];' if match[1] else ""

    source = _IMPORT.sub(linked, _asset(path))
    names = ", ".join(name for _, name in _EXPORT.findall(source))
    body = _EXPORT.sub(r"\1", source)
    modules[path] = f'modules["{path}"] = (() => {{\n{body}return {{ {names} }};\n}})();\n'


@cache
def _script() -> str:
    modules: dict[str, str] = {}
    _add_module("main.js", modules)
    return "".join(["const modules = {};\n", *modules.values()])


def document(title: str, pieces: Sequence[bytes] | None = None) -> bytes:
    """The live page or, with the compressed packets that hold its data, a report.

    The pieces go in as base64, so nothing that a log holds can be taken for markup.
    """
    script = _script()
    page = Template(_asset("page.html")).substitute(
        title=html.escape(printable(title)),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        server="'self'" if pieces is None else "",
        connect="'self'" if pieces is None else "'none'",
        styles="".join(_asset(f"styles/{name}.css") for name in _STYLES),
    )
    head, tail = page.encode().split(b"<!-- scripts -->")
    data = (b'<script type="text/plain">%b</script>\n' % base64.b64encode(piece) for piece in pieces or ())
    return b"".join([head, *data, b'<script type="module">', script.encode(), b"</script>", tail])
