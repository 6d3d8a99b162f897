"""What the records of a data set hold, and the tightest type that fits each feature in all of them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.datasets.decode import Decoded, Feature
from tfwire.datasets.fit import flat, offsets
from tfwire.datasets.shards import ShardPart
from tfwire.datasets.source import Source
from tfwire.datasets.types import ELEMENTS, STEPS, type_of

SAMPLE_VALUES, SAMPLE_BYTES = 5, 64
_WHITE_SPACE = list(b"\t\n\r")


@dataclass
class Lengths:
    """The range of the lengths of some lists, and how many lists there are."""

    count: int = 0
    total: int = 0
    least: int = 2**63
    most: int = 0

    @classmethod
    def of(cls, lists: pa.Array) -> Lengths:
        bounds = offsets(lists)
        lengths = np.diff(bounds)[arrow.is_valid(lists)] if lists.null_count else np.diff(bounds)
        return cls(len(lengths), int(bounds[-1]), int(lengths.min()), int(lengths.max())) if len(lengths) else cls()

    def __add__(self, other: Lengths) -> Lengths:
        least, most = min(self.least, other.least), max(self.most, other.most)
        return Lengths(self.count + other.count, self.total + other.total, least, most)


def _is_text(values: pa.Array) -> bool:
    """Raw pixels can be valid UTF-8 too, so text also has no control characters but white space."""
    data, _ = arrow.to_offsets(values)
    if data.min(initial=32) < 32 and not all(
        np.isin(part[part < 32], _WHITE_SPACE).all() for part in (data[:64], data)
    ):
        return False
    try:
        if data.max(initial=0) > 127:
            arrow.cast(values, pa.large_string())
    except pa.ArrowInvalid:
        return False
    return True


@dataclass
class Facts:
    """About one feature."""

    # The lists of values, of which a record has one, or one for each step.
    values: Lengths = field(default_factory=Lengths)
    steps: Lengths = field(default_factory=Lengths)
    stored: int = 0
    text: bool = True
    # The start of the first list that is not empty. A byte string is given as its start and its size.
    sample: list[Any] = field(default_factory=list)

    def merge(self, other: Facts) -> None:
        self.values, self.steps = self.values + other.values, self.steps + other.steps
        self.stored, self.text = self.stored + other.stored, self.text and other.text
        self.sample = self.sample or other.sample


def _sample(lists: pa.Array) -> list[Any]:
    bounds = offsets(lists)
    values = flat(lists)[: min(SAMPLE_VALUES + 1, int(bounds[np.argmax(bounds > 0)]))].to_pylist()
    return [(value[:SAMPLE_BYTES], len(value)) if isinstance(value, bytes) else value for value in values]


class Survey:
    def __init__(self) -> None:
        self.records = 0
        self.features: dict[Feature, Facts] = {}
        # The first record that has each feature.
        self.seen: dict[Feature, str] = {}

    def add(self, source: Source, part: ShardPart[Decoded]) -> None:
        source.note_features(self.seen, part)
        decoded = part.content
        self.records += decoded.size
        for feature, column in decoded.columns.items():
            facts, lists = self.features.setdefault(feature, Facts()), flat(column) if feature.has_steps else column
            text = feature.kind == "bytes" and facts.text and _is_text(flat(lists))
            steps = Lengths.of(column) if feature.has_steps else Lengths()
            facts.merge(Facts(Lengths.of(lists), steps, decoded.stored[feature], text, facts.sample or _sample(lists)))

    def merge(self, other: Survey) -> None:
        """Add the survey of records that follow."""
        self.records += other.records
        self.seen |= {feature: where for feature, where in other.seen.items() if feature not in self.seen}
        for feature, facts in other.features.items():
            self.features.setdefault(feature, Facts()).merge(facts)

    def facts(self, feature: Feature) -> Facts:
        """These include the records that name the feature but give it no kind."""
        facts = Facts()
        facts.merge(self.features[feature])
        if feature.kind and (kindless := self.features.get(feature._replace(kind=None))):
            facts.steps, facts.stored = facts.steps + kindless.steps, facts.stored + kindless.stored
        return facts

    def present(self, feature: Feature) -> int:
        facts = self.facts(feature)
        return facts.steps.count if feature.has_steps else facts.values.count

    def schema(self, source: Source) -> pa.Schema:
        if self.records:
            source.require_names(self.seen)
        return source.schema(self.seen, self.tightest)

    def tightest(self, name: str, feature: Feature) -> pa.Field:
        facts, always = self.facts(feature), self.present(feature) == self.records
        values, whole = facts.values, facts.values.count == facts.steps.total if feature.has_steps else always
        # Many tools cannot read a list of a fixed size that is null.
        fixed = values.least == values.most > 0 and (whole or values.most == 1)
        shape = ((None,) if feature.has_steps else ()) + (() if values.most == 1 else (values.most,)) * fixed
        element = pa.string() if facts.text and feature.kind == "bytes" else ELEMENTS[feature.kind]
        type_ = type_of(shape if fixed else (*shape, None), element)
        return pa.field(name, type_, nullable=not always, metadata={STEPS: b""} if feature.has_steps else None)
