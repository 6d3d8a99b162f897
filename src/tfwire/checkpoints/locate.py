"""From the path that a user has to the files of one checkpoint. Nothing here loads a heavy library."""

import os
import warnings

from tfwire.checkpoints.formats import Format, Found, format_by_suffix, recognize
from tfwire.checkpoints.formats.manifests import find_shards, is_manifest
from tfwire.checkpoints.formats.recognize import (
    INDEX,
    SAVED_MODEL_FILES,
    STATE_FILE,
    V1_SHARD,
    V2_SHARD,
    file_at,
    siblings,
)
from tfwire.checkpoints.formats.state import latest_path
from tfwire.checkpoints.search import names_in
from tfwire.errors import AccessError, DamagedFileError, LimitError, MissingFileError, TfwireError, TfwireWarning
from tfwire.files import Entry, Location
from tfwire.files.placeholders import placeholder
from tfwire.units import first_few


def _bundle(prefix: Location) -> Found | None:
    index = file_at(prefix + INDEX)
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
    names = [prefix.name + recognize.shard_suffix(index, total) for index in range(total)]
    present = tuple(shards[name][1] for name in names if name in shards)
    # Data sets are sharded under such names too, so the files must look like tables.
    if not any(recognize.is_table(entry) or placeholder(recognize.head_of(entry)) for entry in present[:3]):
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
    if (file := file_at(location)) and recognize.is_table(file):
        return Found(Format.V1, location, (file,))
    if name.endswith(".meta"):
        return _tensorflow(location.parent / name.removesuffix(".meta"))
    return None if file else _v1_shards(location)


def _checkpoints_in(folder: Location, entries: list[Entry]) -> list[str]:
    """The names of a folder's TensorFlow checkpoints or, where it has none, of its other files of weights."""
    files = {entry.location.name: entry for entry in entries if not entry.is_dir and entry.location.name[0] != "."}
    names = list(names_in(folder, files, any_name=True))
    native = [name for name in names if not (format_by_suffix(name) or is_manifest(name) or name.endswith(".pb"))]
    # A .ckpt that is none of these is still worth a message about what it is.
    return native or names or [name for name in files if name.endswith(".ckpt")]


def _from_state(state: Entry) -> Found:
    folder, path = state.location.parent, ""
    try:
        path = latest_path(state)
        problem = f"{state.location} names {f'{path!r}, which is not in that folder' if path else 'no checkpoint'}"
    except AccessError, LimitError:
        raise
    except TfwireError as error:
        problem = str(error)
    # In a copied folder, a path that leaves the folder may lead to the original's newer weights.
    leaves = path.startswith("/") or ":" in path or ".." in path.split("/")
    for name in dict.fromkeys([path.rpartition("/")[2]] if leaves else [path, path.rpartition("/")[2]]):
        if name and (found := _tensorflow(folder / name)):
            return found
        if name and name != state.location.name and file_at(folder / name):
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
    return _tensorflow(recognize.variables_of(graph.location)) or Found(Format.FROZEN, graph.location, (graph,))


def _from_folder(folder: Location) -> Found:
    entries = folder.listdir()
    files = {entry.location.name: entry for entry in entries if not entry.is_dir}
    if STATE_FILE in files and not recognize.is_table(files[STATE_FILE]):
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
    if file := file_at(location):
        head = recognize.head_of(file)
        other = "is not a checkpoint, or is one that was cut short" if head else "is empty"
        return TfwireError(f"{location}: {placeholder(head) or recognize.look_alike(name, head) or other}")
    names = _checkpoints_in(location.parent, beside)
    return MissingFileError(f"{location}: no such checkpoint" + (f"; its folder holds {_listed(names)}" * bool(names)))


def resolve(location: Location) -> Found:
    """Find the checkpoint that a prefix, member file, folder, state file or shard pattern stands for."""
    entry = location.find()
    if entry and entry.is_dir:
        return _from_folder(location)
    if found := find_shards(location):
        return found
    if entry and (by_suffix := format_by_suffix(location.name)):
        return Found(by_suffix, location, (entry,))
    if entry and location.name in SAVED_MODEL_FILES:
        return _saved_model(entry)
    if found := _tensorflow(location):
        return found
    if entry:
        head = recognize.head_of(entry)
        if location.name == STATE_FILE or recognize.is_state(head):
            return _from_state(entry)
        if recognize.is_graph(head):
            return Found(Format.FROZEN, location, (entry,))
        if recognize.is_keras(head):
            return Found(Format.KERAS, location, (entry,))
    raise _cause(location)


def looks_like_checkpoint(location: Location) -> bool:
    """Whether `resolve` finds a checkpoint here, or has something specific to say about why not."""
    entry, name = location.find(), location.name
    if entry and entry.is_dir:
        entries = location.listdir()
        named = any(not item.is_dir and item.location.name in (STATE_FILE, *SAVED_MODEL_FILES) for item in entries)
        if any(item.is_dir or "tfevents" in item.location.name for item in entries):
            # Among logs, an .npz is more likely results than weights.
            entries = [item for item in entries if format_by_suffix(item.location.name) is not Format.NPZ]
        return named or bool(_checkpoints_in(location, entries) or _bundle(location / "variables" / "variables"))
    if entry:
        if name in (STATE_FILE, *SAVED_MODEL_FILES) or is_manifest(name) or _checkpoints_in(location.parent, [entry]):
            return True
        head, suffix = recognize.head_of(entry), recognize.suffix_of(name)
        if suffix in (INDEX, ".meta") or ".ckpt-" in name or recognize.look_alike(name, head):
            return True
        if recognize.is_state(head) or (suffix == ".pbtxt" and recognize.is_graph(head)):
            return True
    elif any(sibling.location.name.startswith(f"{name}.data-") for sibling in siblings(location)):
        return True
    try:
        return bool(find_shards(location) or _tensorflow(location))
    except AccessError:
        raise
    except TfwireError:  # Shards are missing, or there are several sets of them.
        return True
