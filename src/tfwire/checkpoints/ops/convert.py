"""Copying a checkpoint into another format, with tensors dropped, renamed or cast on the way."""

from __future__ import annotations

import shlex
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np

from tfwire.checkpoints import numbers
from tfwire.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tfwire.checkpoints.kinds import Format
from tfwire.checkpoints.object_graph import GRAPH_KEY, VARIABLE_SUFFIX
from tfwire.checkpoints.save import Target
from tfwire.checkpoints.source import Array, TensorInfo, Tensors
from tfwire.errors import TfwireError, TfwireWarning, UsageError
from tfwire.files import PathArg, StorageOptions
from tfwire.names import NameFilter, Names, Renames
from tfwire.protos import dtypes

Rename: TypeAlias = Mapping[str, str] | Callable[[str], str] | None


class Edits(TypedDict, total=False):
    """The options of `convert_checkpoint`, which says what they do."""

    keep: Names
    drop: Names
    rename: Rename
    drop_optimizer: bool
    cast: str | None
    readable_names: bool
    dry_run: bool


@dataclass(frozen=True)
class Conversion:
    """What was written, or would be."""

    path: str
    format: Format
    # The new name of each tensor that is kept, by its old one.
    names: dict[str, str]
    # By new name.
    info: dict[str, TensorInfo]
    # Why each of the others is left out.
    dropped: dict[str, str]
    dry_run: bool

    def to_dict(self) -> dict[str, Any]:
        tensors = [{"name": new, "source": old, **self.info[new]._asdict()} for old, new in self.names.items()]
        dropped = [{"name": name, "why": why} for name, why in self.dropped.items()]
        return {
            "path": self.path,
            "format": self.format,
            "dry_run": self.dry_run,
            "tensors": tensors,
            "dropped": dropped,
        }


def _spellings(*names: str) -> list[str]:
    """A pattern may leave out the ending that all variables of an object-based checkpoint share."""
    return list(dict.fromkeys([*names, *(name.removesuffix(VARIABLE_SUFFIX) for name in names)]))


def _dropped(checkpoint: Checkpoint, shown: Mapping[str, str], target: Target, edits: Edits) -> dict[str, str]:
    keep, drop = NameFilter(edits.get("keep")), NameFilter(edits.get("drop") or ())
    spellings = {key: _spellings(key, name) for key, name in shown.items()}
    for patterns in (keep, drop):
        patterns.require_matches(
            "tensor", (name for names in spellings.values() for name in names), checkpoint.location
        )
    dropped = {}
    for key, names in spellings.items():
        if any(map(drop, names)):
            dropped[key] = "matches --drop"
        elif key == GRAPH_KEY:
            dropped.update({} if target.format.is_tensorflow else {key: "only TensorFlow uses the object graph"})
        elif not any(map(keep, names)):
            dropped[key] = "matches no --keep"
        elif edits.get("drop_optimizer") and checkpoint.roles[key] == "optimizer":
            dropped[key] = "optimizer state"
    if edits.get("drop_optimizer") and "optimizer" not in checkpoint.roles.values():
        message = f"{checkpoint.location}: found no optimizer state; if there is some, name it with --drop"
        warnings.warn(message, TfwireWarning, stacklevel=2)
    if checkpoint and not checkpoint.keys() - dropped.keys() - {GRAPH_KEY}:
        raise TfwireError(f"{checkpoint.location}: no tensor is left to write")
    return dropped


def _renamed(names: dict[str, str], rename: Rename, where: object) -> dict[str, str]:
    if callable(rename):
        return {key: rename(name) for key, name in names.items()}
    if not rename:
        return names
    renames = Renames(rename)
    renames.require_matches("tensor", (spelling for name in names.values() for spelling in _spellings(name)), where)
    # Without the shared ending first, so that it is not carried into the new name.
    return {
        key: next((new for old in reversed(_spellings(name)) if (new := renames(old)) != old), name)
        for key, name in names.items()
    }


def _refuse_collisions(names: Mapping[str, str], where: object) -> None:
    holders: dict[str, str] = {}
    for key, name in names.items():
        if holders.setdefault(name, key) != key:
            raise TfwireError(f"{where}: {holders[name]!r} and {key!r} would both be named {name!r}")


def _refuse_obstacles(target: Target, tensors: Tensors, names: Mapping[str, str]) -> None:
    """Name the tensors that the format cannot hold, and the flags that deal with them."""
    obstacles = {key: found for key, name in names.items() if (found := target.obstacle(name, tensors))}
    if not obstacles:
        return
    first = list(obstacles)[:8]
    listed = ", ".join(f"{key!r} ({obstacles[key]})" for key in first)
    more = f" and {len(obstacles) - len(first):,} more" if len(obstacles) > len(first) else ""
    remedy = f"leave {'them' if first[1:] else 'it'} out with {' '.join(f'--drop {shlex.quote(key)}' for key in first)}"
    if any("float" in obstacle for obstacle in obstacles.values()):
        remedy = f"convert floats with --cast float32, or {remedy}"
    raise TfwireError(f"{target.location}: {target.format} cannot hold {listed}{more}; {remedy}")


def _float_type(name: str | None) -> dtypes.DType | None:
    floats = [dtype.name for dtype in dtypes.DTYPES if dtype.is_float]
    if name is not None and name not in floats:
        raise UsageError(f"only floats are cast, to one of {', '.join(floats)}; not to {name!r}")
    return dtypes.BY_NAME[name] if name else None


def write_edited(checkpoint: Checkpoint, target: Target, edits: Edits) -> Conversion:
    """Plan the edits, refusing what cannot be done, and then write one batch of tensors at a time."""
    if unknown := edits.keys() - Edits.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    where, cast = checkpoint.location, _float_type(edits.get("cast"))
    if edits.get("readable_names") and not checkpoint.object_graph:
        warnings.warn(f"{where}: has no object graph, so its names stay as they are", TfwireWarning, stacklevel=2)
    shown = checkpoint.readable_names if edits.get("readable_names") else {key: key for key in checkpoint}
    dropped = _dropped(checkpoint, shown, target, edits)
    kept = {key: name for key, name in shown.items() if key not in dropped and key != GRAPH_KEY}
    names = _renamed(kept, edits.get("rename"), where)
    new_graph = None
    if GRAPH_KEY in checkpoint and GRAPH_KEY not in dropped:
        names[GRAPH_KEY] = GRAPH_KEY
        if (dropped or any(key != name for key, name in names.items())) and (graph := checkpoint.object_graph):
            names = {key: graph.restorable(key, name) for key, name in names.items()}
            new_graph = graph.edited(names)
    _refuse_collisions(names, where)
    keys = {name: key for key, name in names.items()}
    listed = checkpoint.source.info
    casts = {key: cast for key in names if cast and listed[key].type.is_float and listed[key].type is not cast}
    info = {n: TensorInfo.of(listed[key].shape, casts[key]) if key in casts else listed[key] for n, key in keys.items()}

    def read(batch: Sequence[str]) -> dict[str, Array]:
        arrays = checkpoint.load(keys[name] for name in batch)
        for key in arrays.keys() & casts.keys():
            try:
                arrays[key] = numbers.cast(arrays[key], casts[key])
            except TfwireError as error:
                raise TfwireError(f"{where}: tensor {key!r}: {error}; cast to a wider type, or --drop it") from None
        if new_graph is not None and GRAPH_KEY in arrays:
            arrays[GRAPH_KEY] = np.array(new_graph, object)
        return {names[key]: array for key, array in arrays.items()}

    tensors = Tensors(info, read)
    _refuse_obstacles(target, tensors, names)
    if not (dry_run := edits.get("dry_run", False)):
        target.write(tensors, metadata=checkpoint.source.metadata)
    return Conversion(str(target.location), target.format, names, info, dropped, dry_run)


def convert_checkpoint(
    source: PathArg,
    target: PathArg,
    *,
    version: int = 2,
    shards: int = 1,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
    **edits: Unpack[Edits],
) -> Conversion:
    """Write `source` to `target`: .safetensors or .npz by its suffix, and otherwise a TensorFlow checkpoint.

    Edits apply in this order. `readable_names` takes names from the object graph. `keep` and `drop` take names or
    globs. `drop_optimizer` leaves out optimizer state, but never a weight or its moving average. `rename` is a
    function, or maps old names to new with each * carried over. `cast` names a float type for all floats.
    `dry_run` only plans. An object graph is rewritten to match, so that TensorFlow still restores the result.

        convert_checkpoint("training/", "model.safetensors", drop_optimizer=True, cast="bfloat16")
    """
    checkpoint = open_checkpoint(source, storage_options=storage_options)
    output = Target(target, version, shards, overwrite, storage_options)
    output.refuse_inputs([checkpoint])
    return write_edited(checkpoint, output, edits)
