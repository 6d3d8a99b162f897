"""What a data set holds, as plain data, and whether all of it is intact."""

import json
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from itertools import accumulate, chain, pairwise
from operator import itemgetter
from typing import Any

from tfwire.datasets.decode import Feature
from tfwire.datasets.find import DataPath, list_shards
from tfwire.datasets.probe import media_suffix
from tfwire.datasets.shards import read_parts
from tfwire.datasets.source import STEPS_PREFIX, Source, peek
from tfwire.datasets.survey import SAMPLE_BYTES, SAMPLE_VALUES, Facts, Lengths, Survey
from tfwire.datasets.types import LABELS, type_name
from tfwire.files import StorageOptions
from tfwire.records.damage import Damage, DamageLog
from tfwire.units import format_bytes

# By default a summary stops after so many bytes of records, which take a few seconds.
MOST_LOCAL_BYTES, MOST_REMOTE_BYTES = 2 << 30, 128 << 20
_MOST_DAMAGE = 100


def _sample_value(value: Any, facts: Facts) -> str:
    if not isinstance(value, tuple):
        return f"{value:.6g}" if isinstance(value, float) else str(value)
    start, size = value
    if facts.text:
        return json.dumps(start.decode(errors="ignore") + "..." * (size > SAMPLE_BYTES), ensure_ascii=False)
    return f"<{suffix.upper()}, {format_bytes(size)}>" if (suffix := media_suffix(start)) else f"<{format_bytes(size)}>"


def _lengths(lengths: Lengths) -> dict[str, float] | None:
    return {"min": lengths.least, "max": lengths.most, "mean": lengths.total / lengths.count} if lengths.count else None


def _feature(source: Source, survey: Survey, feature: Feature) -> dict[str, Any]:
    clash = feature.has_steps and any(other.kind and other[:2] == (feature.name, False) for other in survey.features)
    name, facts = STEPS_PREFIX * clash + feature.name, survey.facts(feature)
    field = source.tfds.fields.get(name) if source.tfds else None
    field = field or survey.tightest(name, feature)
    values = [_sample_value(value, facts) for value in facts.sample[:SAMPLE_VALUES]]
    return {
        "name": name,
        "type": type_name(field.type),
        "kind": feature.kind,
        "records": survey.present(feature),
        "lengths": _lengths(facts.values),
        "steps": _lengths(facts.steps),
        "bytes": facts.stored,
        "share": facts.stored / max(1, sum(facts.stored for facts in survey.features.values())),
        "sample": ", ".join(values + ["..."] * (len(facts.sample) > SAMPLE_VALUES)),
        "labels": json.loads(field.metadata[LABELS]) if LABELS in (field.metadata or ()) else None,
    }


def _notes(source: Source, features: list[dict[str, Any]]) -> Iterator[str]:
    kinds: dict[str, list[str]] = {}
    for feature in features:
        kinds.setdefault(feature["name"], []).append(feature["kind"])
    for name, found in kinds.items():
        if len(found) > 1:
            yield f"{name} is a list of {found[0]} in some records and of {found[1]} in others, so no column holds it"
    for name, why in source.tfds.raw.items() if source.tfds else ():
        yield f"{name} is left raw: {why}"


def _holds_examples(source: Source) -> bool:
    """TFRecord files may hold any message. A few invalid records among Examples are damage, though."""
    first = peek(source.shards)
    return first.size >= len(first.invalid)


def _sizes(source: Source, survey: Survey, log: DamageLog) -> Generator[int]:
    """Survey the records, or only count them if they are not Examples. Gives the bytes of each part."""
    if _holds_examples(source):
        with closing(source.parts(log)) as parts:
            for part in parts:
                survey.add(source, part)
                yield int(part.places.size.sum())
        return
    log.extend(source.missing)
    with closing(read_parts(source.shards, len)) as counted:
        for count, places, _, damage in counted:
            survey.records += count
            log.extend(damage)
            yield int(places.size.sum())


def summarize_examples(
    path: DataPath,
    *,
    split: str | None = None,
    whole: bool = False,
    most_bytes: int | None = None,
    storage_options: StorageOptions = None,
) -> dict[str, Any]:
    """The records, the shards and each feature, as data for JSON. Damage is listed, and does not raise.

    Unless `whole`, reading stops after about `most_bytes`, by default 2 GiB or 128 MiB from a store. Then "complete"
    is false, and the features are those of the first "records_read".
    """
    source, survey, log = Source(list_shards(path, split, storage_options), salvage=True), Survey(), DamageLog()
    limit = most_bytes or (MOST_LOCAL_BYTES if source.shards[0].location.is_local else MOST_REMOTE_BYTES)
    with closing(_sizes(source, survey, log)) as sizes:
        # The part after the limit shows that there was more.
        complete = all(whole or before < limit for before, _ in pairwise(accumulate(sizes, initial=0)))
    kinds = {feature[:2] for feature in survey.features if feature.kind}
    shown = [feature for feature in survey.features if feature.kind or feature[:2] not in kinds]
    features = sorted((_feature(source, survey, feature) for feature in shown), key=itemgetter("name"))
    notes, tfds = list(_notes(source, features)), source.tfds
    if survey.records and not features:
        notes.append("the records are not Examples with features; `tfwire decode --type NAME` reads other messages")
    counts = tfds.counts(source.shards) if tfds else None
    return {
        "type": "dataset",
        "path": source.path,
        "split": source.split,
        "records": survey.records if complete else counts and sum(counts),
        "records_read": survey.records,
        "complete": complete,
        "shards": len(source.shards),
        "bytes": sum(shard.size for shard in source.shards),
        "compression": sorted({shard.compression for shard in source.shards if shard.compression}),
        "tfds": tfds
        and {
            "name": tfds.name,
            "version": tfds.version,
            "splits": {name: sum(counts) for name, counts in tfds.splits.items()},
        },
        "features": features,
        "notes": notes,
        "damage": list(map(str, log.found[:_MOST_DAMAGE])),
        "damaged_ranges": len(log.found),
    }


def _check(source: Source, holds_examples: bool) -> list[Damage]:
    if not holds_examples:
        return [damage for part in read_parts(source.shards, len) for damage in part.damage]
    deque(source.parts(log := DamageLog()), 0)
    return log.found


def verify_examples(
    path: DataPath,
    *,
    split: str | None = None,
    executor: Executor | None = None,
    storage_options: StorageOptions = None,
) -> list[Damage]:
    """Check every record of every shard, and return what is damaged or missing. An executor gets a task a shard."""
    source = Source(list_shards(path, split, storage_options), salvage=True)
    missing, source.missing = source.missing, []
    check = partial(_check, holds_examples=_holds_examples(source))
    return missing + list(
        chain.from_iterable(executor.map(check, source.each_shard()) if executor else [check(source)])
    )
