"""The file: a fixed frame, the scripts and styles, and the data in pieces that are unpacked when first drawn.

Every piece is compressed and in base64, so nothing that a log holds can ever be taken for markup.
"""

from __future__ import annotations

import base64
import hashlib
import html
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from string import Template
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from tfwire.errors import TfwireError, TfwireWarning, UsageError
from tfwire.text import printable, strict_json
from tfwire.views.colors import PALETTE

# What the data may take, so that with base64 and plotly the page stays under the 25 MB that mail servers accept.
DATA_BYTES = 13_500_000
_SCRIPTS = ("basics", "tables", "charts", "curves", "frames", "runs", "checkpoints", "memory", "main")


def _asset(name: str) -> str:
    return (files("tfwire.views.web") / "assets" / name).read_text("utf-8")


def _source_hash(script: bytes) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(script).digest()).decode()}'"


class Page:
    """Gathers the data, and what there is to say about it."""

    def __init__(self, strict: bool) -> None:
        self.strict = strict
        # What was thinned or left out on purpose.
        self.notes: list[str] = []
        # What was wrong with the input, by message.
        self.problems: dict[str, TfwireWarning] = {}
        self.failures: list[TfwireError] = []
        self._pieces: list[bytes] = []

    @property
    def room(self) -> int:
        return max(0, DATA_BYTES - sum(map(len, self._pieces)))

    def _add(self, data: bytes) -> int:
        self._pieces.append(zlib.compress(data, 1))
        return len(self._pieces) - 1

    def add_json(self, data: Any) -> int:
        """Returns the number by which the scripts load it."""
        return self._add(strict_json(data, indent=None).encode())

    def add_numbers(self, numbers: NDArray[Any]) -> int:
        """Doubles, with the same byte of each side by side, where unused precision compresses to nothing."""
        return self._add(numbers.astype("<f8").reshape(-1, 1).view(np.uint8).T.tobytes())

    def leave_out(self, error: TfwireError, consequence: str = "left out") -> None:
        if self.strict or isinstance(error, UsageError):
            raise error
        self.failures.append(error)
        message = f"{consequence}: {error}"
        self.problems[message] = TfwireWarning(message)

    @contextmanager
    def noting_warnings(self) -> Iterator[None]:
        """Whoever is sent the page must hear of damage too."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", TfwireWarning)
            yield
        self.problems |= {str(one.message): one.message for one in caught if isinstance(one.message, TfwireWarning)}

    def write(self, file: BinaryIO, title: str, sections: dict[str, Any]) -> int:
        """Returns the number of bytes."""
        self.add_json({"palette": PALETTE, "notes": self.notes, "problems": list(self.problems), **sections})
        plotly = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
        ours = "".join(['"use strict";\n', *(_asset(f"{name}.js") for name in _SCRIPTS)]).encode()
        hashes = " ".join(map(_source_hash, (plotly, ours)))
        frame = Template(_asset("page.html")).substitute(
            title=html.escape(printable(title)), hashes=hashes, styles=_asset("page.css")
        )
        head, tail = frame.encode().split(b"<!-- scripts -->")
        pieces = (b'<script type="text/plain">%b</script>\n' % base64.b64encode(piece) for piece in self._pieces)
        parts = [head, b"<script>", plotly, b"</script>\n", *pieces, b"<script>", ours, b"</script>", tail]
        file.writelines(parts)
        return sum(map(len, parts))
