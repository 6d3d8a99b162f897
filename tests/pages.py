"""Reading a report without a browser, and opening one in Chromium."""

import base64
import json
import re
import shutil
import zlib
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[1] / "examples"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_QUIET = "gpu quic background-networking component-update sync"


def launch(playwright):
    arguments = ["--no-first-run", *(f"--disable-{feature}" for feature in _QUIET.split())]
    return playwright.chromium.launch(executable_path=CHROMIUM, args=arguments)


class Contents:
    """The data in a page."""

    def __init__(self, html):
        encoded = re.findall(rb'<script type="text/plain">([^<]*)</script>', html)
        self.pieces = [zlib.decompress(base64.b64decode(piece)) for piece in encoded]
        self.index = self.json(-1)
        self.logs, self.notes = self.index["logs"], "\n".join(self.index["notes"])

    def json(self, number):
        return json.loads(self.pieces[number])

    def curves(self, tag, of="runs"):
        """By owner: the rows step, time, value, mean, count and, for groups, low and high."""
        (source,) = (chart[of] for chart in self.logs["charts"] if chart["tag"] == tag)
        numbers = np.frombuffer(self.pieces[source["points"]], np.uint8).reshape(8, -1).T.copy().view("<f8")
        parts = np.split(numbers.reshape(-1, sum(source["sizes"])), np.cumsum(source["sizes"]), axis=1)
        return {self.logs[of][owner]["name"]: part for owner, part in zip(source["owners"], parts, strict=False)}

    def frames(self, kind, tag):
        """By run."""
        (card,) = (card for card in self.logs["frames"][kind] if card["tag"] == tag)
        names = [self.logs["runs"][run]["name"] for run in card["runs"]]
        return dict(zip(names, self.json(card["frames"]), strict=True))
