"""Checkpoints in the terminal: what one holds, what a conversion did, and how two differ."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from tfwire.checkpoints.object_graph import GRAPH_KEY, VARIABLE_SUFFIX
from tfwire.text import printable
from tfwire.units import and_more, format_bytes, format_number, plural
from tfwire.views.terminal.columns import columns

if TYPE_CHECKING:
    from tfwire.checkpoints.ops.convert import Conversion
    from tfwire.checkpoints.ops.diff import Difference
    from tfwire.checkpoints.porting.plan import TorchLayer

_STATS = ("min", "max", "mean", "nan", "inf")
_MOST_DROPPED = 10


def _number(value: float | None) -> str:
    return f"{value:,}" if isinstance(value, int) else format_number(value)


def _render_signature(signature: dict[str, Any]) -> str:
    rows = [
        (side.removesuffix("s"), tensor["name"], tensor["dtype"], _signature_shape(tensor["shape"]), tensor["tensor"])
        for side in ("inputs", "outputs")
        for tensor in signature[side]
    ]
    title = f"signature {signature['name']} (tags: {', '.join(signature['tags'])})"
    return printable(title) + "\n" + columns(("side", "name", "dtype", "shape", "tensor"), rows, "<<<<<")


def _signature_shape(shape: list[int | None] | None) -> str:
    return "unknown rank" if shape is None else str([-1 if size is None else size for size in shape])


def render_summary(data: dict[str, Any]) -> str:
    """The text for what `summarize_checkpoint` returns."""
    tensors, totals = data["tensors"], data["totals"]
    with_stats = any("stats" in tensor for tensor in tensors)
    with_variables = any(t["readable_name"] != t["name"].removesuffix(VARIABLE_SUFFIX) for t in tensors)
    rows = []
    for tensor in tensors:
        size = format_bytes(tensor["nbytes"]) if tensor["nbytes"] or not tensor["elements"] else "?"
        row = [tensor["name"], tensor["dtype"], tensor["shape"], size, tensor["role"]]
        row += [_number((tensor["stats"] or {}).get(field)) for field in _STATS] if with_stats else []
        rows.append(row + [tensor["readable_name"]] * with_variables)
    header = ["tensor", "dtype", "shape", "size", "role", *_STATS * with_stats, *["readable name"] * with_variables]
    by_role = [
        (role, f"{total['tensors']:,}", f"{total['elements']:,}", format_bytes(total["nbytes"]))
        for role, total in totals.items()
        if total["tensors"] or role == "all"
    ]
    parts = [
        f"{printable(data['path'])}: {data['title']}, {plural(len(tensors), 'tensor')}",
        columns(header, rows, "<<<><" + ">" * len(_STATS) * with_stats + "<" * with_variables),
        columns(("role", "tensors", "elements", "size"), by_role, "<>>>"),
    ]
    return "\n\n".join([*(parts if tensors else parts[:1]), *map(_render_signature, data["signatures"])])


def _render_layers(layers: list[TorchLayer]) -> str:
    """Lines of Python, one for each layer."""
    lines = []
    for layer in layers:
        notes = [*layer.notes, *["default settings"] * (not layer.has_settings)]
        lines.append(f"{layer.name or 'model'} = {layer.constructor}" + f"  # {'; '.join(notes)}" * bool(notes))
    if not all(layer.has_settings for layer in layers):
        lines.append(
            "# Default settings: the file has only shapes, so check strides, padding, groups, epsilon and activations, "
            "or give them as in --layer 'NAME=Conv2D(strides=2)'."
        )
    return "\n".join(map(printable, lines))


def _render_dropped(dropped: dict[str, str], in_full: bool) -> str:
    """A long run of tensors that were dropped for one reason is cut short."""
    rows, counts = [], Counter(dropped.values())
    for why, count in counts.items():
        names = [name for name, reason in dropped.items() if reason == why]
        if count > _MOST_DROPPED and not in_full:
            names = [*names[:2], and_more(count - 2)]
        rows += [(name, why) for name in names]
    return columns(("dropped", "why"), rows, "<<")


def render_conversion(conversion: Conversion) -> str:
    """What was dropped, how to build the layers of a port, and the totals. A dry run lists every tensor."""
    parts, data = [], conversion.to_dict()
    if conversion.dry_run:
        rows = [
            (row["source"] or "", "" if row["name"] == row["source"] else row["name"], row["dtype"], list(row["shape"]))
            for row in data["tensors"]
        ]
        parts.append(columns(("tensor", "new name", "dtype", "shape"), rows, "<<<<"))
    if conversion.dropped:
        parts.append(_render_dropped(conversion.dropped, conversion.dry_run))
    if conversion.layers:
        parts.append(_render_layers(conversion.layers))
    size = format_bytes(sum(info.nbytes for info in conversion.info.values()))
    renamed = sum(old != new for old, new in conversion.names.items())
    totals = (
        f"{'would write' if conversion.dry_run else 'wrote'} {plural(len(conversion.info), 'tensor')} ({size}) "
        f"to {printable(conversion.path)} as {conversion.format}; "
        f"{len(conversion.dropped):,} dropped, {renamed:,} renamed"
    )
    if conversion.unfilled:
        totals += f", {len(conversion.unfilled):,} as in the template"
    if conversion.format.is_tensorflow and GRAPH_KEY not in conversion.info:
        parts.append("This checkpoint is name-based. For one that tf.train.Checkpoint restores, use --like.")
    return "\n\n".join([*parts, totals])


def render_differences(differences: list[Difference]) -> str:
    """One row for each difference and a count of each kind."""
    rows = [
        (
            item.change,
            item.name,
            " -> ".join(dict.fromkeys(filter(None, (item.first, item.second)))),
            *map(_number, (item.differing, item.max_absolute, item.max_relative)),
        )
        for item in differences
    ]
    counts = Counter(item.change for item in differences)
    table = columns(("change", "tensor", "type", "differing", "max abs", "max rel"), rows, "<<<>>>")
    return table + "\n\n" + ", ".join(f"{counts[change]:,} {change}" for change in ("added", "removed", "changed"))
