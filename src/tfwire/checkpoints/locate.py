"""From the path that a user has to the files of one checkpoint. Nothing here loads a heavy library."""

from __future__ import annotations

import os
import re
import warnings
from contextlib import suppress
from typing import NamedTuple

from tfwire.checkpoints import kinds
from tfwire.checkpoints.kinds import INDEX, SAVED_MODEL_FILES, STATE_FILE, V1_SHARD, V2_SHARD, Format
from tfwire.errors import AccessError, DamagedFileError, LimitError, MissingFileError, TfwireError, TfwireWarning
from tfwire.files import Entry, Location
from tfwire.files.placeholders import placeholder
from tfwire.files.workers import ordered_map
from tfwire.units import first_few

MAX_STATE_SIZE = 16 << 20
_WEIGHT_SUFFIXES = (".ckpt", ".h5", ".hdf5", ".keras")
# A V1 file can have any name, so a folder's files are looked into; but not those that are plainly something else.
_NOT_V1 = re.compile(
    r"^\.|tfevents|\.tempstate\d*$|\.(meta|pb|pbtxt|py|txt|md|log|json|jsonl|ya?ml|csv|tsv|png|jpe?g|npy|html)$"
)


class Found(NamedTuple):
    format: Format
    # The prefix, or the file where there is only one.
    location: Location
    # The files that say what it holds: all of them, except for a V2 bundle's data.
    files: tuple[Entry, ...]


def lookups(location: Location) -> int:
    """How many small requests to have in flight. Locally one is over before a thread would have started."""
    return 1 if location.is_local else location.concurrency


def _file(location: Location) -> Entry | None:
    entry = location.find()
    return entry if entry and not entry.is_dir else None


def siblings(location: Location) -> list[Entry]:
    """The files in the folder of a prefix."""
    with suppress(MissingFileError):
        return [entry for entry in location.parent.listdir() if not entry.is_dir]
    return []


def _bundle(prefix: Location) -> Found | None:
    index = _file(prefix + INDEX)
    return Found(Format.V2, prefix, (index,)) if index else None


def _v1_shards(prefix: Location, count: str | None = None) -> Found | None:
    matches = [(V1_SHARD.fullmatch(entry.location.name), entry) for entry in siblings(prefix)]
    shards = {m[0]: (m["count"], entry) for m, entry in matches if m and m["prefix"] == prefix.name}
    counts = sorted({found for found, _ in shards.values() if count in (None, found)})
    if not counts:
        return None
    if len(counts) > 1:
        raise _several(prefix.parent, [f"{prefix.name}-?????-of-{count}" for count in counts])
    total = int(counts[0])
    names = [prefix.name + kinds.shard_suffix(index, total) for index in range(total)]
    present = tuple(shards[name][1] for name in names if name in shards)
    # Data sets are sharded under such names too.
    if not any(kinds.is_table(entry) or placeholder(kinds.head_of(entry)) for entry in present[:3]):
        return None
    if missing := [name for name in names if name not in shards]:
        raise DamagedFileError(f"{prefix}: {len(missing)} of {total} shards are missing: {_listed(missing)}")
    return Found(Format.V1, prefix, present)


def _listed(names: list[str]) -> str:
    return first_few(names, 20)


def _several(folder: Location, names: list[str], why: str = "") -> TfwireError:
    names = sorted(names, key=lambda name: (len(name), name), reverse=True)
    return TfwireError(f"{folder}: {why}it holds {len(names)} checkpoints; name one of {_listed(names)}")


def _tensorflow(location: Location) -> Found | None:
    """The V1 or V2 checkpoint that has this prefix, pattern or member."""
    name = location.name
    if found := _bundle(location):
        return found
    if name.endswith(INDEX):
        return _bundle(location.parent / name.removesuffix(INDEX))
    if match := V2_SHARD.fullmatch(name):
        return _bundle(location.parent / match["prefix"])
    if match := V1_SHARD.fullmatch(name):
        return _v1_shards(location.parent / match["prefix"], match["count"])
    if (file := _file(location)) and kinds.is_table(file):
        return Found(Format.V1, location, (file,))
    if name.endswith(".meta"):
        return _tensorflow(location.parent / name.removesuffix(".meta"))
    return None if file else _v1_shards(location)


def _checkpoints_in(folder: Location, entries: list[Entry]) -> list[str]:
    """The names of a folder's TensorFlow checkpoints or, where it has none, of its other files of weights."""
    files = {entry.location.name: entry for entry in entries if not entry.is_dir and entry.location.name[0] != "."}
    with_data = {match["prefix"] for name in files if (match := V2_SHARD.fullmatch(name))}
    names = {prefix for prefix in with_data if prefix + INDEX in files}
    # What to look into, by the name that it would have as a checkpoint. Data sets have .index files and shards too.
    unsure: dict[str, Entry] = {}
    for name, entry in files.items():
        if match := V1_SHARD.fullmatch(name):
            unsure.setdefault(f"{match['prefix']}-?????-of-{match['count']}", entry)
        elif not (V2_SHARD.fullmatch(name) or _NOT_V1.search(name) or name.removesuffix(INDEX) in names):
            unsure[name.removesuffix(INDEX)] = entry
    tables = ordered_map(kinds.is_table, unsure.values(), lookups(folder))
    names.update(name for name, is_table in zip(unsure, tables, strict=True) if is_table)
    return sorted(names) or [name for name, entry in files.items() if _holds_weights(entry)]


def _holds_weights(file: Entry) -> bool:
    """Whether a file that is not a sound table has weights, or is what is left of a checkpoint."""
    name = file.location.name
    suffix, first_shard = kinds.suffix_of(name), "-00000-of-" in name
    if kinds.format_by_suffix(name) or suffix in _WEIGHT_SUFFIXES or (first_shard and V2_SHARD.fullmatch(name)):
        return True
    if suffix not in (".pb", INDEX) and not first_shard:
        return False
    head = kinds.head_of(file)
    return bool(placeholder(head)) or (kinds.is_graph(head) if suffix == ".pb" else suffix == INDEX and not head)


def _latest_path(state: Entry) -> str:
    from tfwire.protos import CheckpointState
    from tfwire.protos.codec import from_text

    if state.size > MAX_STATE_SIZE:
        raise LimitError(
            f"{state.location}: a state file of {state.size:,} bytes is past the limit of {MAX_STATE_SIZE:,}"
        )
    text = state.location.read().decode("utf-8-sig", "replace")
    return from_text(CheckpointState, text, state.location).model_checkpoint_path.replace("\\", "/").replace("\0", "")


def _from_state(state: Entry) -> Found:
    folder, path = state.location.parent, ""
    try:
        path = _latest_path(state)
        problem = f"{state.location} names {f'{path!r}, which is not in that folder' if path else 'no checkpoint'}"
    except (AccessError, LimitError):
        raise
    except TfwireError as error:
        problem = str(error)
    # In a copied folder, a path that leaves the folder may lead to the original's newer weights.
    leaves = path.startswith("/") or ":" in path or ".." in path.split("/")
    for name in dict.fromkeys([path.rpartition("/")[2]] if leaves else [path, path.rpartition("/")[2]]):
        if name and (found := _tensorflow(folder / name)):
            return found
        if name and name != state.location.name and _file(folder / name):
            raise _cause(folder / name)
    names = _checkpoints_in(folder, folder.listdir())
    if len(names) > 1:
        raise _several(folder, names, f"{problem}, and ")
    if names and (found := _tensorflow(folder / names[0])):
        warnings.warn(f"{problem}; opened the only checkpoint there, {names[0]}", TfwireWarning, stacklevel=2)
        return found
    if names:
        raise TfwireError(f"{problem}; the folder holds only {names[0]}, and {_cause(folder / names[0])}")
    if leaves and folder.is_local and (found := _tensorflow(folder.at(os.path.join(folder.path, path)))):
        warnings.warn(f"{problem}; the folder holds none, so opened {found.location}", TfwireWarning, stacklevel=2)
        return found
    raise TfwireError(f"{problem}; the folder holds no checkpoint")


def _saved_model(graph: Entry) -> Found:
    variables = graph.location.parent / "variables" / "variables"
    return _tensorflow(variables) or Found(Format.FROZEN, graph.location, (graph,))


def _from_folder(folder: Location) -> Found:
    entries = folder.listdir()
    files = {entry.location.name: entry for entry in entries if not entry.is_dir}
    if STATE_FILE in files and not kinds.is_table(files[STATE_FILE]):
        return _from_state(files[STATE_FILE])
    for name in SAVED_MODEL_FILES:
        if name in files:
            return _saved_model(files[name])
    names = _checkpoints_in(folder, entries)
    if len(names) > 1:
        raise _several(folder, names)
    if names:
        return _tensorflow(folder / names[0]) or resolve(folder / names[0])
    if found := _bundle(folder / "variables" / "variables") or _bundle(folder):
        return found
    inside = [entry.location.name for entry in entries if entry.is_dir]
    raise TfwireError(f"{folder}: holds no checkpoint" + (f"; try a folder in it: {_listed(inside)}" if inside else ""))


def _cause(location: Location) -> TfwireError:
    """Why a path that is not a folder leads to no checkpoint."""
    name = location.name
    prefix = match["prefix"] if (match := V2_SHARD.fullmatch(name)) else name.removesuffix(".meta")
    beside = siblings(location)
    if any(entry.location.name.startswith(f"{prefix}.data-") for entry in beside):
        return DamagedFileError(f"{location}: {prefix}{INDEX} is missing, and the data cannot be read without it")
    if file := _file(location):
        head = kinds.head_of(file)
        other = "is not a checkpoint, or is one that was cut short" if head else "is empty"
        return TfwireError(f"{location}: {placeholder(head) or kinds.look_alike(name, head) or other}")
    names = _checkpoints_in(location.parent, beside)
    return MissingFileError(f"{location}: no such checkpoint" + (f"; its folder holds {_listed(names)}" * bool(names)))


def resolve(location: Location) -> Found:
    """Find the checkpoint that a prefix, member file, folder, state file or shard pattern stands for."""
    entry = location.find()
    if entry and entry.is_dir:
        return _from_folder(location)
    if entry and (by_suffix := kinds.format_by_suffix(location.name)):
        return Found(by_suffix, location, (entry,))
    if entry and location.name in SAVED_MODEL_FILES:
        return _saved_model(entry)
    if found := _tensorflow(location):
        return found
    if entry:
        head = kinds.head_of(entry)
        if location.name == STATE_FILE or kinds.is_state(head):
            return _from_state(entry)
        if kinds.is_graph(head):
            return Found(Format.FROZEN, location, (entry,))
    raise _cause(location)


def every_checkpoint(location: Location) -> list[Location]:
    """Each checkpoint of a folder that holds several, and otherwise the path itself."""
    entry = location.find()
    names = _checkpoints_in(location, location.listdir()) if entry and entry.is_dir else []
    return [location / name for name in names] if len(names) > 1 else [location]


def looks_like_checkpoint(location: Location) -> bool:
    """Whether `resolve` finds a checkpoint here, or has something specific to say about why not."""
    entry, name = location.find(), location.name
    if entry and entry.is_dir:
        entries = location.listdir()
        named = any(not item.is_dir and item.location.name in (STATE_FILE, *SAVED_MODEL_FILES) for item in entries)
        if any(item.is_dir or "tfevents" in item.location.name for item in entries):
            # Among logs, an .npz is more likely results than weights.
            entries = [item for item in entries if kinds.format_by_suffix(item.location.name) is not Format.NPZ]
        return named or bool(_checkpoints_in(location, entries) or _bundle(location / "variables" / "variables"))
    if entry:
        if name in (STATE_FILE, *SAVED_MODEL_FILES) or V2_SHARD.fullmatch(name) or _holds_weights(entry):
            return True
        head, suffix = kinds.head_of(entry), kinds.suffix_of(name)
        if suffix in (INDEX, ".meta") or ".ckpt-" in name or kinds.look_alike(name, head):
            return True
        if kinds.is_state(head) or (suffix == ".pbtxt" and kinds.is_graph(head)):
            return True
    elif any(sibling.location.name.startswith(f"{name}.data-") for sibling in siblings(location)):
        return True
    try:
        return _tensorflow(location) is not None
    except AccessError:
        raise
    except TfwireError:  # Shards are missing, or there are several sets of them.
        return True
