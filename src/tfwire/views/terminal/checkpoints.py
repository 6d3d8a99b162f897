"""Checkpoints in the terminal: what one holds, what a conversion did, and how two differ."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from tfwire.text import printable
from tfwire.units import format_bytes, format_number, plural
from tfwire.views.terminal.columns import columns

if TYPE_CHECKING:
    from tfwire.checkpoints.ops.convert import Conversion
    from tfwire.checkpoints.ops.diff import Difference

_STATS = ("min", "max", "mean", "nan", "inf")
_VARIABLE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"


def _number(value: float | None) -> str:
    return f"{value:,}" if isinstance(value, int) else format_number(value)


def render_summary(data: dict[str, Any]) -> str:
    """The text for what `summarize_checkpoint` returns."""
    tensors, totals = data["tensors"], data["totals"]
    with_stats = any("stats" in tensor for tensor in tensors)
    with_variables = any(t["readable_name"] != t["name"].removesuffix(_VARIABLE_SUFFIX) for t in tensors)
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
    kind = f"TensorFlow {data['format']} checkpoint" if data["format"] in ("V1", "V2") else data["format"]
    parts = [
        f"{printable(data['path'])}: {kind}, {plural(len(tensors), 'tensor')}",
        columns(header, rows, "<<<><" + ">" * len(_STATS) * with_stats + "<" * with_variables),
        columns(("role", "tensors", "elements", "size"), by_role, "<>>>"),
    ]
    return "\n\n".join(parts if tensors else parts[:1])


def render_conversion(conversion: Conversion) -> str:
    """Every dropped tensor and the totals; in a dry run also every tensor that would be written."""
    parts = []
    if conversion.dry_run:
        rows = [
            (old, "" if new == old else new, conversion.info[new].dtype, list(conversion.info[new].shape))
            for old, new in conversion.names.items()
        ]
        parts.append(columns(("tensor", "new name", "dtype", "shape"), rows, "<<<<"))
    if conversion.dropped:
        parts.append(columns(("dropped", "why"), conversion.dropped.items(), "<<"))
    size = format_bytes(sum(info.nbytes for info in conversion.info.values()))
    renamed = sum(old != new for old, new in conversion.names.items())
    parts.append(
        f"{'would write' if conversion.dry_run else 'wrote'} {plural(len(conversion.info), 'tensor')} ({size}) "
        f"to {printable(conversion.path)} as {conversion.format}; "
        f"{len(conversion.dropped):,} dropped, {renamed:,} renamed"
    )
    return "\n\n".join(parts)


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
