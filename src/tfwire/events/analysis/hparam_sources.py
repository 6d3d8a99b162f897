"""The places where frameworks record hyperparameters, each turned into a flat dictionary."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import takewhile
from typing import Any

from tfwire.errors import AccessError, MissingFileError
from tfwire.files import Location
from tfwire.files.workers import ordered_map
from tfwire.protos import Summary
from tfwire.protos.hparams import HParamsPluginData

# The values are numbers, booleans, text or None. A list is JSON text.
type Hparams = dict[str, Any]

# transformers logs its training arguments and the model's configuration as JSON under these tags.
_ARGUMENTS, _MODEL = "args/text_summary", "model_config/text_summary"
# CleanRL logs its arguments as a Markdown table.
_TABLE, _TABLE_HEAD = "hyperparameters/text_summary", "|param|value|\n|-|-|\n"
TEXT_TAGS = (_ARGUMENTS, _MODEL, _TABLE)
# Lightning's and Ray Tune's, which lie beside the event files.
FILE_NAMES = ("hparams.yaml", "params.json")
MAX_FILE_BYTES = 1 << 20
# YAML's aliases let a small file stand for a huge tree, and flattening repeats a name for each value below it.
MAX_CHARACTERS, _LONGEST_PREFIX = 4 << 20, 200
# A few folders may lie far apart, and the one above them all may be huge.
_MOST_PROBED = 32
_NESTED = frozenset({dict, list})
_STANDARD_TAG = "tag:yaml.org,2002:"


def flattened(nested: dict[str, Any], prefix: str = "") -> Hparams:
    """Nested names are joined with a slash, as Lightning and Ray Tune join them in event files."""
    if not prefix and _NESTED.isdisjoint(map(type, nested.values())):
        return nested
    flat: Hparams = {}
    for name, value in nested.items():
        if isinstance(value, dict) and value and len(prefix) + len(name) < _LONGEST_PREFIX:
            flat.update(flattened(value, f"{prefix}{name}/"))
        else:
            flat[f"{prefix}{name}"] = json.dumps(value, sort_keys=True) if isinstance(value, list | dict) else value
    return flat


def _python(value: Any) -> Any:
    """A google.protobuf.Value as the Python value that JSON would give."""
    field = value.WhichOneof("kind")
    if field == "list_value":
        return list(map(_python, value.list_value.values))
    if field == "struct_value":
        return {name: _python(item) for name, item in value.struct_value.fields.items()}
    return None if field in (None, "null_value") else getattr(value, field)


def _from_plugin(value: Summary.Value) -> Hparams | None:
    content = HParamsPluginData.FromString(value.metadata.plugin_data.content)
    if not content.HasField("session_start_info"):
        return None
    recorded = content.session_start_info.hparams
    # Most values are numbers other than 0 or text, and asking for those first halves the time.
    return flattened(
        {name: (one := recorded[name]).number_value or one.string_value or _python(one) for name in recorded}
    )


def _from_json(text: bytes) -> Hparams:
    parsed = json.loads(text)
    if not isinstance(parsed, dict):
        raise ValueError("it holds no names with values")
    return flattened(parsed)


def _from_table(text: str) -> Hparams:
    if not text.startswith(_TABLE_HEAD):
        raise ValueError("it is no table of names and values")
    rows = (line[1:-1].partition("|") for line in text.removeprefix(_TABLE_HEAD).splitlines())
    return {name: None if value == "None" else _plain_scalar(value) for name, _, value in rows}


def parse_logged(value: Summary.Value) -> Iterator[tuple[str, Hparams]]:
    """The source and the set, if there is one, in a value of the hparams plugin or a text with one of `TEXT_TAGS`."""
    if value.tag in TEXT_TAGS:
        # People log their own prose under "args" too.
        with suppress(ValueError, RecursionError):
            text = b"".join(value.tensor.string_val)
            yield (_ARGUMENTS, _from_table(text.decode())) if value.tag == _TABLE else (value.tag, _from_json(text))
    elif (found := _from_plugin(value)) is not None:
        yield "", found


@lru_cache(1 << 14)
def _plain_scalar(text: str) -> Any:
    """What unquoted text means in YAML. A date stays text."""
    import yaml

    if re.fullmatch(r"[-+]?\d+(\.\d*)?[eE][-+]?\d+", text):  # PyYAML takes 1e-5 for text, and nobody means it so.
        return float(text)
    loader = yaml.SafeLoader("")
    tag = loader.resolve(yaml.ScalarNode, text, (True, False))
    if tag.removeprefix(_STANDARD_TAG) in ("int", "float", "bool", "null"):
        return loader.construct_object(yaml.ScalarNode(tag, text))
    return text


def _from_yaml(text: bytes) -> Hparams:
    """Builds only numbers, text, lists and dictionaries from the parser's events, so no tag can run code."""
    import yaml

    # By anchor: the value, and about how many characters it takes as text.
    anchors: dict[str, tuple[Any, int]] = {}
    count = 0

    def build(event: Any) -> Any:
        nonlocal count
        before, kind = count, type(event)
        if kind is yaml.AliasEvent:
            value, size = anchors.get(event.anchor, (f"*{event.anchor}", 1))
            if (count := count + size) > MAX_CHARACTERS:
                raise ValueError(f"it stands for more than {MAX_CHARACTERS:,} characters")
            return value
        count += 4 + len(event.tag or "")
        if kind is yaml.ScalarEvent:
            count += len(event.value)
            value = _plain_scalar(event.value) if event.implicit[0] else event.value
        else:
            value = []
            while not isinstance(inner := next(events), yaml.CollectionEndEvent):
                value.append(build(inner))
            if kind is yaml.MappingStartEvent:
                value = dict(zip(map(str, value[::2]), value[1::2], strict=True))
        if event.tag and event.tag != f"{_STANDARD_TAG}python/tuple":
            value = _tagged(event.tag.replace(_STANDARD_TAG, "!!"), value)
        if event.anchor:
            anchors[event.anchor] = value, count - before
        return value

    events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    try:
        parsed = next((build(event) for event in events if isinstance(event, yaml.NodeEvent)), None) or {}
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    if not isinstance(parsed, dict):
        raise ValueError("it holds no names with values")
    return flattened(parsed)


def _tagged(tag: str, value: Any) -> Any:
    """A Python object stays text. Only those that merely hold names and values are opened up."""
    if tag in ("!!int", "!!float", "!!bool", "!!null"):
        return _plain_scalar(str(value))
    if tag in ("!!str", "!!map", "!!seq"):
        return value
    if isinstance(value, dict) and tag.endswith(("argparse.Namespace", ".AttributeDict")):
        return value.get("dictitems", value)
    return f"{tag} {value if isinstance(value, str) else json.dumps(value, sort_keys=True)}".rstrip()


def read_hparam_files(folder: Location) -> tuple[Hparams, list[str]]:
    """What the files of `FILE_NAMES` in a folder hold, and a message for each that could not be read."""
    found: Hparams = {}
    problems = []
    for name, parse in zip(FILE_NAMES, (_from_yaml, _from_json), strict=True):
        file = folder / name
        try:
            # Reading a pipe of that name would never end, and a pipe has no size.
            if (size := file.stat().size) > MAX_FILE_BYTES:
                raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
            if size:
                file.read_into(data := bytearray(size), 0)
                found |= parse(bytes(data))
        except MissingFileError:
            pass
        except AccessError as error:
            problems.append(str(error))
        except (ValueError, RecursionError) as error:
            problems.append(f"{file}: {error}")
    return found, problems


def _holding_files(folders: Mapping[str, Location]) -> Mapping[str, Location]:
    """Those with a file of `FILE_NAMES`. On a store, one listing is far quicker than two requests for each folder."""
    paths = [folder.path.split("/") for folder in folders.values()]
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
    if not (above := "/".join(parts[0] for parts in shared)):
        return folders
    try:
        # The names of both files contain this text.
        files = next(iter(folders.values())).at(above).walk("params.")
    except AccessError:  # The folder above them may not be ours to list.
        return folders
    holding = {file.location.parent.path for file in files}
    return {name: folder for name, folder in folders.items() if folder.path in holding}


class HparamSets:
    """Collects the hyperparameters of each folder from all sources."""

    def __init__(self) -> None:
        # By folder, then by the tag of the text, or "" for TensorBoard's plugin.
        self._logged: dict[str, dict[str, list[Hparams]]] = defaultdict(dict)
        self._files: dict[str, Hparams] = {}

    def add(self, folder: str, source: str, hparams: Hparams) -> None:
        self._logged[folder].setdefault(source, []).append(hparams)

    def add_files(self, folders: Mapping[str, Location]) -> list[str]:
        """Read the files of `FILE_NAMES` in these folders. Returns a message for each that could not be read."""
        self._files |= {name: {} for name in folders}
        first, problems = next(iter(folders.values()), None), []
        workers = 1 if first is None or first.is_local else first.concurrency
        if first and not first.is_local and len(folders) > _MOST_PROBED:
            folders = _holding_files(folders)
        for name, (found, own) in zip(folders, ordered_map(read_hparam_files, folders.values(), workers), strict=True):
            self._files[name] = found
            problems += own
        return problems

    def forget(self, folder: str) -> None:
        self._logged.pop(folder, None)
        self._files.pop(folder, None)

    def _of(self, folder: str) -> list[Hparams]:
        logged, file = self._logged.get(folder, {}), self._files.get(folder, {})
        arguments, model = logged.get(_ARGUMENTS, [{}]), logged.get(_MODEL, [{}])[-1]
        model = {f"model_config/{name}" if name in arguments[-1] else name: value for name, value in model.items()}
        if "" in logged:
            sets = [model | arguments[-1] | own for own in logged[""]]
        else:
            sets = [model | own for own in arguments if own or model or file]
        if not file:
            return sets
        # The event file wins, since the file beside it may be from an earlier job. But where both agree the file
        # knows the type: torch logs booleans as numbers, and Lightning logs None as text.
        return [file | {name: value for name, value in own.items() if not _restates(value, file, name)} for own in sets]

    def by_folder(self) -> dict[str, list[Hparams]]:
        """Each folder's sets in the order recorded, with what its other sources add to them."""
        return {folder: sets for folder in sorted({*self._logged, *self._files}) if (sets := self._of(folder))}


def _restates(logged: object, file: Hparams, name: str) -> bool:
    return name in file and (logged == file[name] or (logged == "None" and file[name] is None))
