"""The errors and warnings that tfwire raises on purpose. Each message names the file and the cause."""

from collections.abc import Iterable, Sequence


class TfwireError(Exception):
    """The input cannot be used as asked."""


class DamagedFileError(TfwireError):
    """A file is of the right kind, but fails a checksum, is cut short or contradicts itself."""


class LimitError(TfwireError):
    """The input claims a size beyond one of the documented limits."""


class UsageError(TfwireError, ValueError):
    """An argument is wrong, whatever the files hold."""


class AccessError(TfwireError, OSError):
    """The file system or store refused or failed. This says nothing about the file's content."""


class MissingFileError(AccessError, FileNotFoundError):
    """A path does not exist."""


class OutputExistsError(AccessError, FileExistsError):
    """The output is there already, and replacing it was not asked for."""


class UnknownNameError(TfwireError, KeyError):
    """No run, tag, tensor or message type has the given name."""

    # KeyError would print the message in quotes.
    __str__ = Exception.__str__


class TfwireWarning(UserWarning):
    """The call worked, but the user should know how. The command prints these as notes."""


class DamageWarning(TfwireWarning):
    """Parts of a log could not be read; every intact record was."""

    # Each range as (file, start, stop, cause).
    damage: Sequence[tuple[str, int, int, str]] = ()


def unknown_name(kind: str, name: str, existing: Iterable[str], where: object) -> UnknownNameError:
    """Build the error for a name that matches nothing, with the closest ones that exist."""
    import difflib

    closest = difflib.get_close_matches(name, list(existing), n=5, cutoff=0)
    hint = f"closest: {', '.join(map(repr, closest))}" if closest else "there are none"
    return UnknownNameError(f"{where}: no {kind} matches {name!r}; {hint}")
