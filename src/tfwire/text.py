"""Users' names and data as text that is safe to print."""

import json
import math
import re
from collections.abc import Callable
from typing import Any, BinaryIO

# Control characters, line separators, bidirectional overrides and the surrogates of undecodable file names.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Spell out whatever a terminal would act on."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def _strict(data: Any) -> Any:
    if isinstance(data, float) and not math.isfinite(data):
        return json.dumps(data)
    if isinstance(data, dict):
        return {key: _strict(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_strict(item) for item in data]
    return data


def strict_json(data: Any, indent: int | None = 2, default: Callable[[Any], Any] | None = None) -> str:
    """JSON in ASCII, with NaN and the infinities as the strings that protobuf's JSON uses."""
    return json.dumps(_strict(data), indent=indent, allow_nan=False, default=default)


def write_bytes(file: BinaryIO, data: bytes | memoryview) -> None:
    """Write all of some UTF-8, made safe if it goes to a terminal."""
    if file.isatty():
        data = "\n".join(map(printable, str(data, "utf-8").split("\n"))).encode()
    # With PYTHONUNBUFFERED, stdout is a raw file, which may take only a part.
    while len(data):
        data = data[file.write(data) :]
