"""Some points of one chunk together with their messages, for those who need more of a value than a number."""

from dataclasses import dataclass, replace

import numpy as np

from tfwire.arrays import Index
from tfwire.events.decode.metadata import Inherited
from tfwire.events.decode.values import Parsed
from tfwire.events.points import Chosen, Located, Points
from tfwire.records.damage import DamageLog
from tfwire.records.places import Chunk
from tfwire.wire.spans import Spans


@dataclass(frozen=True)
class Batch:
    """It keeps the chunk's whole buffer in memory, so hold on to `points` or `located()` instead."""

    points: Points
    # Each point's row among the values of the chunk.
    rows: Index
    chunk: Chunk[Parsed]
    # The name of each tag number.
    tags: list[str]
    inherited: Inherited
    # Where to report a value that cannot be decoded.
    damage: DamageLog

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, chosen: Chosen) -> Batch:
        points = self.points.select(chosen)
        return self if points is self.points else replace(self, points=points, rows=self.rows[chosen])

    @property
    def parsed(self) -> Parsed:
        return self.chunk.content

    @property
    def messages(self) -> Spans:
        """Each Summary.Value as it is stored."""
        return self.parsed.values.messages[self.rows]

    def located(self) -> Located:
        records, record_of = self.parsed.records, self.parsed.columns.record
        record = record_of.take(self.rows)
        _, offset, size = self.chunk.locate(records.spans[record])
        within = self.rows - np.searchsorted(record_of, record)
        return Located(self.points, offset, size, records.checksums.take(record), within)
