"""Finding every checkpoint among the files of a folder walk. NumPy and h5py are not loaded."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

from tfwire.checkpoints.formats import Format, format_by_suffix, recognize
from tfwire.checkpoints.formats.manifests import is_manifest, manifest_of, read_manifest
from tfwire.checkpoints.formats.recognize import INDEX, SAVED_MODEL_FILES, STATE_FILE, V1_SHARD, V2_SHARD
from tfwire.checkpoints.formats.state import latest_path
from tfwire.errors import AccessError, TfwireError
from tfwire.files import Entry, Location
from tfwire.files.placeholders import placeholder
from tfwire.files.workers import ordered_map

# A V1 file can have any name, and an .npz can hold anything. A walk may pass through a whole data set, so it takes
# such files for checkpoints only if their names suggest it.
_SUGGESTS_WEIGHTS = re.compile(r"ckpt|checkpoint|model|weights|params", re.IGNORECASE)
_NOT_V1 = re.compile(
    r"tfevents|\.tempstate\d*$|\.(meta|pbtxt|py|txt|md|log|json|jsonl|ya?ml|csv|tsv|png|jpe?g|npy|html|npz|pth?|bin|pkl)$"
)
_CERTAIN_SUFFIXES = (".safetensors", ".keras", ".weights.h5")
_KERAS_MARKS = re.compile(rb"keras_version|layer_names|model_config|\0vars\0")
# The first table entry of a V1 file has an empty key, and its value starts with the listing's field number.
_V1_START = re.compile(rb"\0\0[\x80-\xff]{0,4}[\1-\x7f]\n")
_LAST_NUMBER = re.compile(r"(.*?)(\d+)((?:\.[a-z]\w*)*)", re.DOTALL)


class CheckpointPath(NamedTuple):
    # What `open_checkpoint` and `verify_checkpoint` take.
    location: Location
    # Whether its folder has another checkpoint whose name differs only in a higher number.
    superseded: bool = False
    # Why there is nothing to open here, if the search saw that already. The message names the file.
    problem: str | None = None


def _holds_checkpoint(file: Entry) -> bool:
    """Look into a file whose name does not settle it. What is left of a damaged checkpoint counts too."""
    name, suffix = file.location.name, recognize.suffix_of(file.location.name)
    if recognize.is_table(file):
        return True
    head = recognize.head_of(file)
    if placeholder(head) or not head:
        return suffix in (INDEX, ".ckpt") or bool(head and (V1_SHARD.fullmatch(name) or suffix == ".pb"))
    if recognize.is_keras(head):
        return bool(_KERAS_MARKS.search(recognize.head_of(file, 8192)))
    if suffix == ".pb":
        return recognize.is_graph(head)
    return bool(_V1_START.match(head))


def names_in(folder: Location, files: dict[str, Entry], any_name: bool) -> dict[str, str | None]:
    """The checkpoints among the files of one folder, by name, each with its problem if the search met one."""
    names = {match["prefix"] for name in files if (match := V2_SHARD.fullmatch(name))}
    problems, shards = dict[str, str](), set[str]()
    for name in filter(is_manifest, files):
        names.add(name)
        try:
            shards.update(read_manifest(files[name]))
        except TfwireError as error:
            problems[name] = str(error)
    # The files to look into, by the name that each would have as a checkpoint.
    unsure: dict[str, Entry] = {}
    for name, file in files.items():
        suffix, likely = recognize.suffix_of(name), any_name or bool(_SUGGESTS_WEIGHTS.search(name))
        if name in shards or V2_SHARD.fullmatch(name) or name.removesuffix(INDEX) in names:
            continue
        if name.lower().endswith(_CERTAIN_SUFFIXES) or name in SAVED_MODEL_FILES or (suffix == ".npz" and likely):
            names.add(manifest_of(name) or name)
        elif match := V1_SHARD.fullmatch(name):
            unsure.setdefault(f"{match['prefix']}-?????-of-{match['count']}", file)
        elif (
            suffix in (INDEX, ".pb") or format_by_suffix(name) is Format.KERAS or (likely and not _NOT_V1.search(name))
        ):
            unsure[name.removesuffix(INDEX)] = file

    def look(name: str) -> bool:
        try:
            return _holds_checkpoint(unsure[name])
        except AccessError as error:
            problems[name] = str(error)
            return True

    looked = ordered_map(look, unsure, recognize.lookups(folder))
    names.update(name for name, holds in zip(unsure, looked, strict=True) if holds)
    return {name: problems.get(name) for name in sorted(names, key=in_step_order)}


def _in_folder(folder: Location, files: dict[str, Entry], any_name: bool) -> list[CheckpointPath]:
    names = names_in(folder, files, any_name)
    if STATE_FILE in files and STATE_FILE not in names and (problem := _state_problem(files[STATE_FILE], names)):
        names[STATE_FILE] = problem
    older = _superseded([name for name, problem in names.items() if not problem])
    return [CheckpointPath(folder / name, name in older, problem) for name, problem in names.items()]


def _state_problem(state: Entry, names: Container[str]) -> str | None:
    try:
        if not recognize.is_state(recognize.head_of(state)):
            return None
        path = latest_path(state)
        if path.rpartition("/")[2] in names or (state.location.parent / (path + INDEX)).find():
            return None
    except TfwireError as error:
        return str(error)
    return f"{state.location}: names {path!r} as the latest checkpoint, which is not in that folder"


def in_step_order(name: str) -> list[str | int]:
    """A sort key that puts ckpt-9 before ckpt-10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))]


def _superseded(names: list[str]) -> set[str]:
    series = defaultdict(list)
    for name in names:
        shard = V1_SHARD.fullmatch(name)
        if match := _LAST_NUMBER.fullmatch(shard["prefix"] if shard else name):
            series[match[1], match[3]].append(name)
    return {name for members in series.values() for name in members[:-1]}


def find_checkpoints(files: Iterable[Entry], any_name: bool = False) -> list[CheckpointPath]:
    """Every checkpoint that has a file among these, once, by folder and then by step.

    An orphaned shard stands for its checkpoint, and a SavedModel is given by its `saved_model.pb`. With `any_name`,
    V1 and .npz files are found whatever they are called.
    """
    folders: dict[Location, dict[str, Entry]] = defaultdict(dict)
    for file in files:
        if not file.is_dir and not file.location.name.startswith("."):
            folders[file.location.parent][file.location.name] = file
    in_order = sorted(folders, key=lambda folder: in_step_order(folder.path))
    found = [one for folder in in_order for one in _in_folder(folder, folders[folder], any_name)]
    variables = {recognize.variables_of(one.location) for one in found if one.location.name in SAVED_MODEL_FILES}
    return [one for one in found if one.location not in variables]
