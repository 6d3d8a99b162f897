"""A data set together with the choice of its columns and their types. Every reader starts from one."""

from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import closing
from copy import copy
from itertools import chain

import numpy as np
import pyarrow as pa

from tfwire.arrays import Index, arrow
from tfwire.datasets.decode import MOST_FEATURES, Decoded, Feature, decode_examples
from tfwire.datasets.find import DataSet
from tfwire.datasets.fit import MisfitError, fit, flat, offsets
from tfwire.datasets.shards import (
    Shard,
    ShardPart,
    damage_error,
    first_damage,
    invalid_ranges,
    missing_shards,
    open_shards,
    read_parts,
    stream_chunks,
)
from tfwire.datasets.tfds import Description
from tfwire.datasets.types import STEPS, SchemaArg, kind_of, list_type, shape_of, to_schema, type_name
from tfwire.errors import LimitError, TfwireError
from tfwire.names import NameFilter, Names
from tfwire.records.damage import Damage, DamageLog
from tfwire.wire.spans import Spans

NOT_AN_EXAMPLE = "not a valid Example"
# Before the name of a feature list, where the context has a feature of the same name.
STEPS_PREFIX = "feature_lists/"
# The shard and the number in it of each row.
type Origins = tuple[Index, Index]


class SchemaError(TfwireError):
    """A record does not fit the schema, or the records disagree about a feature."""


def list_field(name: str, feature: Feature) -> pa.Field:
    return pa.field(name, list_type(feature), metadata={STEPS: b""} if feature.has_steps else None)


def first_rows(decoded: Decoded, count: int) -> Decoded:
    columns = {feature: column[:count] for feature, column in decoded.columns.items()}
    kept = {feature: column for feature, column in columns.items() if column.null_count < count}
    return decoded._replace(size=count, columns=kept)


def _first_row(feature: Feature, column: pa.Array) -> int:
    if feature.has_steps and feature.kind:
        return int(offsets(column).searchsorted(arrow.is_valid(flat(column)).argmax(), "right")) - 1
    return int(arrow.is_valid(column).argmax())


class Source:
    """It holds no open file and no thread, and can be pickled."""

    def __init__(self, dataset: DataSet, columns: Names = None, schema: SchemaArg = None, salvage: bool = False):
        self.path, self.split, self.salvage = dataset.path, dataset.split, salvage
        self.missing = missing_shards(dataset, salvage)
        self.shards = open_shards(dataset)
        self.columns = NameFilter(columns)
        # A schema that the user gives names all the columns. That of TFDS leaves room for others.
        self.given = None if schema is None else to_schema(schema)
        self.tfds = Description(dataset.tfds) if dataset.tfds and schema is None else None
        self._declared: dict[str, pa.Field] = self.tfds.fields if self.tfds else {}
        if self.given is not None:
            self.columns.require_matches("column of the schema", self.given.names, self.path)
            self._declared = {field.name: field for field in self.given if self.columns(field.name)}

    def wants(self, name: str) -> bool:
        if self.given is not None:
            return name in self._declared or STEPS_PREFIX + name in self._declared
        return self.columns(name) or STEPS_PREFIX + name in self.columns.patterns

    def where(self, origins: Origins, row: int) -> str:
        return f"{self.shards[origins[0][row]].location}, record {origins[1][row]}"

    def parts(self, damage: DamageLog | None = None) -> Generator[ShardPart[Decoded]]:
        """The valid records. Damage goes to the log if there is one, and else ends them or is warned of at the end."""
        log = damage or DamageLog()
        log.extend(self.missing)
        counts = np.zeros(len(self.shards), np.int64)
        with closing(read_parts(self.shards, self.decode)) as parts:
            for part in parts:
                counts += np.bincount(part.places.file, minlength=len(counts))
                if len(invalid := part.content.invalid):
                    ranges = invalid_ranges(part.places.select(invalid), self.shards, NOT_AN_EXAMPLE)
                    valid = np.delete(np.arange(len(part.numbers)), invalid)
                    part = ShardPart(
                        part.content, part.places.select(valid), part.numbers[valid], [*part.damage, *ranges]
                    )
                if part.damage and not self.salvage:
                    first, count = first_damage(part, self.shards)
                    if count:
                        intact = slice(count)
                        yield ShardPart(
                            first_rows(part.content, count), part.places.select(intact), part.numbers[intact], []
                        )
                    raise damage_error(first)
                log.extend(part.damage)
                if part.content.size:
                    yield part
        for miscount in self._miscounts(counts.tolist(), log.found):
            if not self.salvage:
                raise damage_error(miscount)
            log.add(miscount)
        if damage is None:
            log.warn()

    def _miscounts(self, counts: list[int], known: list[Damage]) -> list[Damage]:
        """A shard that was cut between two records looks intact, unless TFDS has recorded its length."""
        expected, damaged = (self.tfds and self.tfds.counts(self.shards)) or counts, {item.file for item in known}
        return [
            Damage(str(shard.location), 0, 0, f"{count:,} records long, where dataset_info.json says {wanted:,}")
            for shard, count, wanted in zip(self.shards, counts, expected, strict=True)
            if count != wanted and str(shard.location) not in damaged
        ]

    def decode(self, messages: Spans) -> Decoded:
        try:
            return decode_examples(messages, self.wants)
        except LimitError as error:
            raise LimitError(f"{self.path}: {error}") from None

    def note_features(self, seen: dict[Feature, str], part: ShardPart[Decoded]) -> None:
        """Add the features of a part that are new, each with the first record that has it."""
        new = {
            feature: _first_row(feature, one) for feature, one in part.content.columns.items() if feature not in seen
        }
        seen |= {feature: self.where(origins_of(part), new[feature]) for feature in sorted(new, key=new.__getitem__)}
        if len(seen) > MOST_FEATURES:
            raise LimitError(f"{self.path}: the records name more than {MOST_FEATURES:,} features")

    def by_column(self, seen: dict[Feature, str]) -> dict[str, Feature]:
        """The feature that decides the type of each column."""
        context = {feature.name for feature in seen if feature.kind and not feature.has_steps}
        chosen: dict[str, Feature] = {}
        for feature in seen:
            prefixed = STEPS_PREFIX + feature.name
            renamed = feature.name in context or prefixed in self._declared or prefixed in self.columns.patterns
            name = prefixed if feature.has_steps and renamed else feature.name
            if not self.columns(name) or (self.given is not None and name not in self._declared):
                continue
            earlier = chosen.setdefault(name, feature)
            if earlier.kind is None and (feature.kind or feature.has_steps):
                chosen[name] = feature
            elif feature.kind and earlier != feature and name not in self._declared:
                raise SchemaError(
                    f"{seen[feature]}: feature {name!r} is a list of {feature.kind}, but of {earlier.kind} in "
                    f"{seen[earlier]}; no column holds both, so leave it out with columns= (--column)"
                )
        return chosen

    @property
    def declared_names(self) -> list[str]:
        return list(self._declared)

    def require_names(self, seen: dict[Feature, str]) -> None:
        """A name in `columns` that no record has is most likely a typing error."""
        names = [*self.by_column(seen), *self._declared]
        try:
            self.columns.require_matches("feature", names, self.path)
        except KeyError:
            # The closest names are among those that were not decoded.
            self.columns.require_matches("feature", names + self.first_names(), self.path)

    def first_names(self) -> list[str]:
        return [feature.name for feature in peek(self.shards).columns]

    def each_shard(self) -> list[Source]:
        """For the tasks of an executor."""
        sources = [copy(self) for _ in self.shards]
        for source, shard in zip(sources, self.shards, strict=True):
            source.shards, source.missing = [shard], []
        return sources

    def schema(self, seen: dict[Feature, str], describe: Callable[[str, Feature], pa.Field] = list_field) -> pa.Schema:
        """Declared columns have their own types, and the others those that `describe` gives."""
        fields = {name: field for name, field in self._declared.items() if self.columns(name)}
        fields |= {name: describe(name, one) for name, one in self.by_column(seen).items() if name not in fields}
        names = list(fields) if self.given is not None else sorted(fields)
        if not self.columns.everything:
            chosen = (filter(NameFilter(pattern), names) for pattern in self.columns.patterns)
            names = list(dict.fromkeys(chain.from_iterable(chosen)))
        return pa.schema([fields[name] for name in names])

    def stored_as(self, schema: pa.Schema) -> dict[tuple[str, bool], str]:
        """The column for each name of a feature, in the context and among the feature lists."""
        columns = {}
        for field in sorted(schema, key=lambda field: field.name.startswith(STEPS_PREFIX)):
            has_steps = STEPS in (field.metadata or ())
            # A type that was declared may be meant for either.
            if not has_steps:
                columns[field.name, False] = field.name
            if has_steps or field.name in self._declared:
                columns[field.name.removeprefix(STEPS_PREFIX), True] = field.name
        return columns

    def batch(self, decoded: Decoded, schema: pa.Schema, origins: Origins) -> pa.RecordBatch:
        """The rows with the types of the schema."""
        names, found = self.stored_as(schema), defaultdict[str, list[tuple[Feature, pa.Array]]](list)
        for feature, column in decoded.columns.items():
            if feature[:2] in names and (feature.kind or feature.has_steps):
                found[names[feature[:2]]].append((feature, column))
        columns = []
        for field in schema:
            try:
                columns.append(_column(found[field.name], field, decoded.size))
            except MisfitError as misfit:
                raise SchemaError(f"{self.where(origins, misfit.row)}: feature {field.name!r} {misfit.cause}") from None
        if not columns:
            return pa.record_batch([pa.nulls(decoded.size)], [""]).select([])
        return pa.RecordBatch.from_arrays(columns, schema=schema)


def _column(sources: list[tuple[Feature, pa.Array]], field: pa.Field, size: int) -> pa.Array:
    if not sources:
        return fit(pa.nulls(size, pa.list_(pa.null())), False, field)
    if len(sources) == 1:
        return fit(sources[0][1], sources[0][0].has_steps, field)
    if len({feature.has_steps for feature, _ in sources}) > 1:
        row = max(_first_row(*source) for source in sources)
        raise MisfitError(row, f"is also a feature list; name that one {STEPS_PREFIX + field.name!r}")
    # The records differ in their kind of list, so one kind is not the field's.
    feature, column = next(source for source in sources if source[0].kind != kind_of(shape_of(field.type)[1]))
    cause = f"is a list of {feature.kind}, which does not fit {type_name(field.type)}"
    raise MisfitError(_first_row(feature, column), cause)


def peek(shards: list[Shard]) -> Decoded:
    """All features of the first few records."""
    chunks = chain.from_iterable(stream_chunks(shard, 0, DamageLog(), 1 << 16) for shard in shards)
    first = next(chunks, None)
    return decode_examples(first.content.payloads if first else Spans.of(), lambda _: True)


def origins_of(part: ShardPart[Decoded]) -> Origins:
    return part.places.file, part.numbers
