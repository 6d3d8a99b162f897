"""What `rewrite` keeps and drops, by tag or by kind."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfwire.errors import UsageError
from tfwire.events.kinds import Kind
from tfwire.names import NameFilter, Names

# The events that hold a graph or a trace of one. They have no tag.
GRAPHS = "graphs"
_KINDS = [*map(str, Kind), GRAPHS]


class Choice:
    """Tags, globs and kinds. "tag:" or "kind:" in front settles which is meant."""

    def __init__(self, names: Names) -> None:
        patterns = NameFilter(names).patterns
        self.given = names is not None
        self._bare = [pattern for pattern in patterns if pattern in _KINDS]
        self._kinds = self._bare + [
            pattern.removeprefix("kind:") for pattern in patterns if pattern.startswith("kind:")
        ]
        tags = [pattern for pattern in patterns if pattern not in _KINDS and not pattern.startswith("kind:")]
        self._tags = NameFilter([pattern.removeprefix("tag:") for pattern in tags])
        for kind in self._kinds:
            if kind not in _KINDS:
                raise UsageError(f"unknown kind {kind!r}; choose from {', '.join(_KINDS)}")
        self.graphs = GRAPHS in self._kinds

    def table(self, tags: list[str]) -> NDArray[np.bool_]:
        """Whether each of these tags is chosen, with a column for each kind."""
        by_tag, by_kind = np.array(list(map(self._tags, tags)), bool), [str(kind) in self._kinds for kind in Kind]
        chosen: NDArray[np.bool_] = by_tag[:, None] | by_kind
        return chosen

    def check(self, present: set[tuple[str, str]], where: str) -> None:
        """`present` has each pair of tag and kind in the logs."""
        tags = {tag for tag, _ in present}
        self._tags.require_matches("tag", tags, where)
        for name in self._bare:
            if name in tags and any((tag == name) != (kind == name) for tag, kind in present):
                raise UsageError(f"{where}: {name!r} is both a kind and a tag here; write kind:{name} or tag:{name}")


class Choices(NamedTuple):
    keep: Choice
    drop: Choice

    @property
    def graphs_stay(self) -> bool:
        return (self.keep.graphs or not self.keep.given) and not self.drop.graphs

    def allowed(self, tags: list[str]) -> NDArray[np.bool_]:
        """Whether the values of each of these tags may stay, with a column for each kind."""
        return (self.keep.table(tags) | (not self.keep.given)) & ~self.drop.table(tags)
