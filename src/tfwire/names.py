"""Choosing and renaming runs, tags and tensors by name or glob."""

import fnmatch
import re
from collections.abc import Collection, Iterable, Mapping

from tfwire.errors import UsageError, unknown_name

type Names = str | Iterable[str] | None


class NameFilter:
    """Names or globs. A name always matches itself, even with brackets in it."""

    def __init__(self, names: Names) -> None:
        self.everything = names is None
        self.patterns = [] if names is None else [names] if isinstance(names, str) else list(names)
        self._literals = set(self.patterns)
        globs = [fnmatch.translate(pattern) for pattern in self.patterns if re.search(r"[*?\[]", pattern)]
        self._globs = re.compile("|".join(globs) or "(?!)")

    def __call__(self, name: str) -> bool:
        return self.everything or name in self._literals or self._globs.match(name) is not None

    def require_matches(self, kind: str, existing: Iterable[str], where: object) -> None:
        """Raise for a pattern that matches nothing, as it is most likely a typing error."""
        names = dict.fromkeys(existing)
        for pattern in self.patterns:
            if pattern not in names and not any(map(NameFilter(pattern), names)):
                raise unknown_name(kind, pattern, names, where)


class Renames:
    """Old names to new, where the first match counts. Each * in the new name takes what one in the old matched."""

    def __init__(self, pairs: Mapping[str, str] | None) -> None:
        self._rules = []
        for old, new in (pairs or {}).items():
            if not new or (new.count("*") and new.count("*") != old.count("*")):
                raise UsageError(f"cannot rename {old!r} to {new!r}: give a new name with no * or as many as the old")
            self._rules.append(
                (old, re.compile("(.*)".join(map(re.escape, old.split("*"))), re.DOTALL), new.split("*"))
            )

    def __call__(self, name: str) -> str:
        for _, pattern, (first, *rest) in self._rules:
            if match := pattern.fullmatch(name):
                return first + "".join(carried + part for carried, part in zip(match.groups(), rest, strict=False))
        return name

    def require_matches(self, kind: str, existing: Iterable[str], where: object) -> None:
        names = list(existing)
        for old, pattern, _ in self._rules:
            if not any(map(pattern.fullmatch, names)):
                raise unknown_name(kind, old, names, where)


def unused_name(name: str, prefix: str, taken: Collection[str]) -> str:
    """A column name that is not one of the table's own."""
    while name in taken:
        name = prefix + name
    return name
