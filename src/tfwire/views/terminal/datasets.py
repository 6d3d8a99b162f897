"""A data set in the terminal."""

from typing import Any

from tfwire.text import printable
from tfwire.units import and_more, first_few, format_bytes, plural
from tfwire.views.terminal.columns import columns

_MOST_FEATURES, _MOST_DAMAGE, _SAMPLE_WIDTH = 200, 10, 48


def _range(lengths: dict[str, float] | None) -> str:
    if not lengths:
        return ""
    return f"{lengths['min']:,}" + (f" to {lengths['max']:,}" if lengths["max"] > lengths["min"] else "")


def _row(feature: dict[str, Any], records: int) -> list[str]:
    lengths, sample = _range(feature["lengths"]), feature["sample"]
    return [
        feature["name"],
        feature["type"],
        f"{_range(feature['steps'])} steps of {lengths or 0}" if feature["steps"] else lengths,
        "all" if feature["records"] == records else f"{feature['records']:,}",
        f"{feature['share']:.1%}",
        sample if len(sample) <= _SAMPLE_WIDTH else f"{sample[: _SAMPLE_WIDTH - 3]}...",
    ]


def _heading(data: dict[str, Any]) -> list[str]:
    known = data["records"] is not None
    records = plural(data["records"], "record") if known else f"at least {plural(data['records_read'], 'record')}"
    size = ", ".join([format_bytes(data["bytes"]), *map(str.upper, data["compression"])])
    lines = [f"{data['path']}: data set, {records} in {plural(data['shards'], 'shard')} ({size})"]
    if tfds := data["tfds"]:
        splits = ", ".join(f"{name} ({count:,})" for name, count in tfds["splits"].items())
        lines.append(f"TFDS {tfds['name']} {tfds['version']}, split {data['split']} of {splits}")
    if not data["complete"]:
        lines.append(f"The features are those of the first {plural(data['records_read'], 'record')}; --all reads all.")
    return lines


def render_dataset(data: dict[str, Any], everything: bool = False) -> str:
    """The text for what `summarize_examples` returns."""
    features = data["features"] if everything else data["features"][:_MOST_FEATURES]
    rows = [_row(feature, data["records_read"]) for feature in features]
    if unlisted := len(data["features"]) - len(features):
        rows.append([f"{and_more(unlisted)}; see --all"])
    notes = [f"{one['name']}: {first_few(one['labels'], 8)}" for one in features if one["labels"]]
    notes += data["notes"] + data["damage"][:_MOST_DAMAGE]
    if data["damaged_ranges"] > _MOST_DAMAGE:
        notes.append(f"{and_more(data['damaged_ranges'] - _MOST_DAMAGE)}, which `tfwire verify` lists")
    table = columns(("feature", "type", "values", "records", "bytes", "sample"), rows, "<<>>><") if rows else ""
    parts = ["\n".join(map(printable, _heading(data))), table, "\n".join(map(printable, notes))]
    return "\n\n".join(filter(None, parts))
