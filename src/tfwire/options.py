"""Refusing options that are unknown, or that do not go together."""

from collections.abc import Iterable, Mapping

from tfwire.errors import UsageError


def refuse_unknown(function: str, keywords: Iterable[str], known: Iterable[str]) -> None:
    """For a function with `**options`: the error that Python would raise, under that function's own name."""
    if unknown := set(keywords) - set(known):
        raise TypeError(f"{function}() got an unexpected keyword argument {min(unknown)!r}")


def chosen_flags(given: Mapping[str, object]) -> set[str]:
    """The options that have a value, spelled as on the command line but for the dashes in front."""
    return {name.replace("_", "-") for name, value in given.items() if value is not None and value is not False}


def refuse_together(chosen: set[str], first: str, others: str) -> None:
    """Refuse the `first` of the `chosen_flags` beside any of the `others`, which spaces separate."""
    for other in others.split():
        if chosen >= {first, other}:
            raise UsageError(f"--{first} cannot be combined with --{other}")
