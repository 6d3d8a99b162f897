"""Which tensors make up each layer, going by their readable names."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping

from tfwire.checkpoints.layers import ATTENTION_PARTS
from tfwire.checkpoints.porting.layouts import BACKWARD
from tfwire.checkpoints.tensors import TensorInfo

# For the path of each layer, the key of each of its weights by that weight's name.
type Groups = dict[str, dict[str, str]]


def _merge_parts(groups: Groups, count: int, prefix_of: Callable[[str, dict[str, str]], str | None]) -> None:
    """Where a scope holds exactly `count` parts of one layer, make it that layer.

    `prefix_of` takes a part's name and weights, and gives what goes before those weights' names in the layer.
    """
    below = Counter(path[: match.start()] for path in groups for match in re.finditer("/", path))
    parts: dict[str, dict[str, str]] = defaultdict(dict)
    for path, weights in groups.items():
        scope, _, name = path.rpartition("/")
        if below[scope] == count and scope not in groups and (prefix := prefix_of(name, weights)) is not None:
            parts[scope][prefix] = path
    for scope, paths in parts.items():
        if len(paths) == count:
            groups[scope] = {
                prefix + weight: key for prefix in sorted(paths) for weight, key in groups.pop(paths[prefix]).items()
            }


def group_by_layer(names: Mapping[str, str], info: Mapping[str, TensorInfo]) -> Groups:
    """`names` has the readable name for each key. Keras nests the weights of recurrent and attention layers."""

    def cell(name: str, weights: dict[str, str]) -> str | None:
        return "" if "recurrent_kernel" in weights and re.fullmatch(r"(\w+_)?cell(_\d+)?", name) else None

    def direction(name: str, weights: dict[str, str]) -> str | None:
        return {"forward": "", "backward": BACKWARD}.get(name.split("_")[0]) if "recurrent_kernel" in weights else None

    def projection(name: str, weights: dict[str, str]) -> str | None:
        part = ATTENTION_PARTS.get(name.lstrip("_"), name)
        has_heads = "kernel" in weights and len(info[weights["kernel"]].shape) > 2
        return f"{part}/" if has_heads and part in ATTENTION_PARTS.values() else None

    groups: Groups = {}
    for key, name in names.items():
        path, _, weight = name.rpartition("/")
        groups.setdefault(path, {})[weight] = key
    for count, prefix_of in ((1, cell), (2, direction), (4, projection)):
        _merge_parts(groups, count, prefix_of)
    return groups
