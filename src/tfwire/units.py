"""Sizes, numbers and counts as short text."""

from collections.abc import Sequence


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if abs(size) < 1024 or unit == "TiB":
            break
        size /= 1024
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"


def format_number(value: float | None) -> str:
    return "" if value is None else f"{value:.5g}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def and_more(count: int, noun: str = "") -> str:
    """Such as "and 3 more" or "and 3 more tags", for the end of a list that was cut."""
    return f"and {count:,} more" + (f" {noun}{'' if count == 1 else 's'}" if noun else "")


def first_few(items: Sequence[object], most: int) -> str:
    """Such as "a, b and 3 more"."""
    return ", ".join(map(str, items[:most])) + (f" {and_more(len(items) - most)}" if len(items) > most else "")


def listed(items: Sequence[object]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(map(str, items[:-1])), *map(str, items[-1:])]))
