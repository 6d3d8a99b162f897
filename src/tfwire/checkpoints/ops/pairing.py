"""Which tensor of one checkpoint is which of another, when the two may be named in different ways."""

from collections.abc import Collection, Mapping, Sequence

from tfwire.checkpoints.checkpoint import Checkpoint

# One way of naming tensors: a name for each key.
type Naming = Mapping[str, str]


def namings(checkpoint: Checkpoint, keys: Collection[str]) -> list[Naming]:
    """The ways in which another file may name these tensors. The readable names come first."""
    readable = {key: checkpoint.readable_names[key] for key in keys}
    found: list[Naming] = [readable, {key: key for key in keys}]
    if graph := checkpoint.object_graph:
        found.append({key: graph.keys[key] for key in keys})
        # TensorFlow's names can start with that of the model, which Keras's own files leave out.
        weights = {key: name.partition("/") for key, name in readable.items() if checkpoint.roles[key] == "model"}
        if len({scope for scope, _, _ in weights.values()}) == 1:
            found.append({key: rest for key, (_, _, rest) in weights.items() if rest})
    return found


def pair_tensors(first: Sequence[Naming], second: Sequence[Naming]) -> dict[str, str]:
    """The key in `second` for each key in `first` that has one.

    Keras numbers layers as they are made, so `dense_1` of one file can be `dense_2` of another, and likewise for keys.
    The two namings that pair the most tensors therefore go first, and on a tie those that are given first.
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
