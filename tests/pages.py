"""Reading a report without a browser."""

import base64
import json
import re
import zlib
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).parents[1] / "examples"


def unpack(packet, transposed=False):
    """The JSON of a packet, with its arrays in place."""
    end = 4 + int.from_bytes(packet[:4], "little")
    body = np.frombuffer(packet, np.uint8, offset=end)
    numbers = (body.reshape(8, -1).T.ravel() if transposed else body).view("<f8")

    def array_or_object(fields):
        return numbers[fields["$"][0] : sum(fields["$"])] if isinstance(fields.get("$"), list) else fields

    return json.loads(packet[4:end], object_hook=array_or_object)


class Contents:
    """The data in a report."""

    def __init__(self, html):
        encoded = re.findall(rb'<script type="text/plain">([^<]*)</script>', html)
        self.pieces = [unpack(zlib.decompress(base64.b64decode(piece)), transposed=True) for piece in encoded]
        self.catalogue = self.pieces[-1]
        self.notes = "\n".join(self.catalogue["notes"])
        self.names = {run["id"]: run["name"] for run in self.catalogue["runs"]}

    def piece(self, kind, tag):
        return self.pieces[self.catalogue["pieces"][kind][tag]]

    def curves(self, tag):
        """By run: the columns step, time and value and, where the piece has them, mean, count and superseded."""
        piece = self.piece("scalars", tag)
        names = piece.keys() & {"step", "time", "value", "mean", "count", "superseded"}
        ends = piece["sizes"].astype(int).cumsum()
        return {
            self.names[run]: {name: piece[name][end - int(size) : end] for name in names}
            for run, size, end in zip(piece["owners"], piece["sizes"], ends, strict=True)
        }

    def frames(self, kind, tag):
        """By run."""
        return {self.names[series["run"]]: series["frames"] for series in self.piece(kind, tag)["series"]}
