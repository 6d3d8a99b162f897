"""Which tensor of one checkpoint is which of another, when the two may be named in different ways."""

from __future__ import annotations

from collections.abc import Mapping, Sequence


def pair_tensors(first: Sequence[Mapping[str, str]], second: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """The key in `second` for each key in `first` that has one. Each side gives its ways of naming its keys.

    Keras numbers layers as they are made, so `dense_1` of one file can be `dense_2` of another, and likewise for keys.
    The two ways that pair the most tensors therefore go first, and on a tie those that are given first.
    """
    candidates = []
    for their_names in second:
        theirs = {name: key for key, name in their_names.items()}
        candidates += [{key: theirs[name] for key, name in names.items() if name in theirs} for names in first]
    pairs: dict[str, str] = {}
    for candidate in sorted(candidates, key=len, reverse=True):
        taken = set(pairs.values())
        pairs |= {key: other for key, other in candidate.items() if key not in pairs and other not in taken}
    return pairs
