"""The options of `convert` and `average` that choose, rename and cast tensors, and the record of what was done."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from tfwire.checkpoints import numbers
from tfwire.checkpoints.checkpoint import Checkpoint
from tfwire.checkpoints.formats import Format
from tfwire.checkpoints.object_graph import GRAPH_KEY, GRAPH_METADATA, VARIABLE_SUFFIX
from tfwire.checkpoints.porting.plan import TorchLayer
from tfwire.checkpoints.tensors import Array, TensorInfo, Tensors
from tfwire.errors import TfwireError, TfwireWarning, UsageError
from tfwire.files import PathArg
from tfwire.names import NameFilter, Names, Renames
from tfwire.options import refuse_unknown
from tfwire.protos import dtypes

type Rename = Mapping[str, str] | Callable[[str], str] | None


class ConvertOptions(TypedDict, total=False):
    """The options of `convert_checkpoint`, which says what they do."""

    keep: Names
    drop: Names
    drop_optimizer: bool
    readable_names: bool | None
    to: Literal["torch"] | None
    layers: Mapping[str, str] | None
    rename: Rename
    cast: str | None
    like: PathArg | None
    version: int
    shards: int
    state_file: bool
    overwrite: bool
    dry_run: bool


@dataclass(frozen=True)
class Conversion:
    """What was written, or would be."""

    path: str
    format: Format
    # The new name of each tensor that is kept, by its old one. In a port, several can go into one.
    names: dict[str, str]
    # Every tensor of the output, by its new name.
    info: dict[str, TensorInfo]
    # Why each of the others is left out.
    dropped: dict[str, str]
    dry_run: bool
    # In a port to torch, how to build each layer.
    layers: list[TorchLayer] = field(default_factory=list)
    # The tensors of a template that keep their values, such as its optimizer state.
    unfilled: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        sources = {new: old for old, new in reversed(self.names.items())}
        return {
            "path": self.path,
            "format": self.format,
            "dry_run": self.dry_run,
            "tensors": [
                {"name": name, "source": sources.get(name), **info._asdict()} for name, info in self.info.items()
            ],
            "dropped": [{"name": name, "why": why} for name, why in self.dropped.items()],
            "layers": [layer._asdict() for layer in self.layers],
            "unfilled": self.unfilled,
        }


def check_options(options: ConvertOptions, function: str) -> None:
    # Patterns are looked at more than once, which an iterator would not survive.
    for name in ("keep", "drop"):
        if isinstance(patterns := options.get(name), Iterator):
            options[name] = list(patterns)
    refuse_unknown(function, options, ConvertOptions.__optional_keys__)
    if options.get("to") not in (None, "torch"):
        raise UsageError(f"weights are ported only to 'torch', not to {options['to']!r}")
    if options.get("like") is not None and (options.get("to") or options.get("cast")):
        raise UsageError("--like takes layouts and dtypes from its template, so it does not go with --to or --cast")
    if options.get("layers") and not options.get("to") and options.get("like") is None:
        raise UsageError("--layer needs --to torch or --like")
    floats = [dtype.name for dtype in dtypes.DTYPES if dtype.is_float]
    if options.get("cast") not in (None, *floats):
        raise UsageError(f"only floats are cast, to one of {', '.join(floats)}; not to {options['cast']!r}")


def spellings(*names: str) -> list[str]:
    """The ways to name a tensor. They may leave out the ending that the keys of all variables share."""
    return list(dict.fromkeys(spelling for name in names for spelling in (name.removesuffix(VARIABLE_SUFFIX), name)))


def dropped_by(checkpoint: Checkpoint, options: ConvertOptions) -> dict[str, str]:
    """The tensors that the options leave out, each with the reason. Only --drop leaves out the object graph."""
    keep, drop, where = NameFilter(options.get("keep")), NameFilter(options.get("drop") or ()), checkpoint.location
    dropped = {}
    if not keep.everything or drop.patterns:
        spelled = {key: spellings(name, key) for key, name in checkpoint.readable_names.items()}
        if checkpoint.object_graph or GRAPH_METADATA in checkpoint.reader.metadata:
            spelled[GRAPH_KEY] = [GRAPH_KEY]
        for patterns in (keep, drop):
            patterns.require_matches("tensor", (name for names in spelled.values() for name in names), where)
        for key, names in spelled.items():
            if any(map(drop, names)):
                dropped[key] = "matches --drop"
            elif key != GRAPH_KEY and not any(map(keep, names)):
                dropped[key] = "matches no --keep"
    if options.get("drop_optimizer"):
        state = [key for key, role in checkpoint.roles.items() if role == "optimizer"]
        dropped = dict.fromkeys(state, "optimizer state") | dropped
        if not state:
            message = f"{where}: found no optimizer state; if there is some, name it with --drop"
            warnings.warn(message, TfwireWarning, stacklevel=2)
    return dropped


def renamed(names: dict[str, str], rename: Rename, where: object) -> dict[str, str]:
    """Apply `rename` to the name that each key has so far. A rule may match either of the two."""
    if callable(rename):
        return {key: rename(name) for key, name in names.items()}
    if not rename:
        return names
    renames, spelled = Renames(rename), {key: spellings(name, key) for key, name in names.items()}
    renames.require_matches("tensor", (name for names in spelled.values() for name in names), where)
    return {key: next((new for old in spelled[key] if (new := renames(old)) != old), names[key]) for key in names}


def cast_tensor(array: Array, dtype: dtypes.DType, name: str, where: object) -> Array:
    try:
        return numbers.cast(array, dtype)
    except TfwireError as error:
        raise TfwireError(f"{where}: tensor {name!r}: {error}; cast to a wider type, or --drop it") from None


def edited(tensors: Tensors, names: Mapping[str, str], cast: str | None, where: object) -> Tensors:
    """Some of the tensors under new names, and with their floats cast."""
    keys: dict[str, str] = {}
    for key, name in names.items():
        if keys.setdefault(name, key) != key:
            raise TfwireError(f"{where}: {keys[name]!r} and {key!r} would both be named {name!r}")
    info = {name: tensors.info[key] for name, key in keys.items()}
    casts = {name for name, tensor in info.items() if cast and tensor.type.is_float and tensor.dtype != cast}
    info |= {name: TensorInfo.of(info[name].shape, dtypes.BY_NAME[cast or ""]) for name in casts}

    def read(batch: Sequence[str]) -> dict[str, Array]:
        stored = dict(tensors.read([keys[name] for name in batch]))
        arrays = {name: stored.pop(keys[name]) for name in batch}
        for name in casts.intersection(batch):
            arrays[name] = cast_tensor(arrays[name], info[name].type, keys[name], where)
        return arrays

    return Tensors(info, read)
