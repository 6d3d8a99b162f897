"""Manifests: the JSON files that list the shards of a safetensors or Keras checkpoint in a `weight_map`."""

import json
import re

from tfwire.checkpoints.formats import Format, Found
from tfwire.checkpoints.formats.recognize import file_at, siblings
from tfwire.errors import DamagedFileError, LimitError
from tfwire.files import Entry, Location
from tfwire.units import first_few

MANIFEST_SUFFIX, KERAS_MANIFEST_SUFFIX = ".index.json", ".weights.json"
MAX_MANIFEST_SIZE = 100_000_000
# Transformers puts a variant between the two endings: model.safetensors.index.fp16.json.
_MANIFEST = re.compile(r".+(\.safetensors\.index(\.\w+)?|\.weights)\.json", re.DOTALL)
_SHARD = re.compile(r"(?P<stem>.+?)(\.safetensors)?-\d{5}-of-(?P<count>\d{5,6})\.safetensors", re.DOTALL)
_KERAS_SHARD = re.compile(r"(?P<stem>.+)_\d{5}\.weights\.h5", re.DOTALL)


def is_manifest(name: str) -> bool:
    return bool(_MANIFEST.fullmatch(name))


def manifest_of(shard_name: str) -> str | None:
    """The usual name of the manifest, if a file's name says that it is one safetensors shard of several."""
    match = _SHARD.fullmatch(shard_name)
    return f"{match['stem']}.safetensors{MANIFEST_SUFFIX}" if match and int(match["count"]) > 1 else None


def read_manifest(file: Entry) -> dict[str, list[str]]:
    """For each shard's file name, the tensors (in Keras, the groups) that it should hold."""
    if file.size > MAX_MANIFEST_SIZE:
        raise LimitError(f"{file.location}: {file.size:,} bytes are past the limit of {MAX_MANIFEST_SIZE:,}")
    data, shards = file.location.read(), dict[str, list[str]]()
    try:
        for name, files in json.loads(data)["weight_map"].items():
            for shard in [files] if isinstance(files, str) else files:
                shards.setdefault(shard, []).append(name)
    except ValueError, RecursionError, LookupError, TypeError, AttributeError:
        raise DamagedFileError(f"{file.location}: is not JSON with a weight_map from names to files") from None
    for shard in shards:
        if not isinstance(shard, str) or not re.fullmatch(r"(?!\.\.?$)[^/\\:\0]+", shard):
            raise DamagedFileError(f"{file.location}: names the shard {shard!r}, which is not a file in its own folder")
    return dict(sorted(shards.items()))


def _listed_shards(manifest: Entry) -> Found:
    location, names = manifest.location, list(read_manifest(manifest))
    present = {entry.location.name: entry for entry in siblings(location)}
    if missing := [name for name in names if name not in present]:
        raise DamagedFileError(
            f"{location}: {len(missing)} of {len(names)} shards are missing: {first_few(missing, 20)}"
        )
    format = Format.KERAS if location.name.endswith(KERAS_MANIFEST_SUFFIX) else Format.SAFETENSORS
    return Found(format, location, (*[present[name] for name in names], manifest))


def numbered_shards(manifest: Location) -> list[Entry]:
    """The safetensors files whose names say that they belong to this manifest."""
    return [entry for entry in siblings(manifest) if manifest_of(entry.location.name) == manifest.name]


def _unlisted_shards(manifest: Location) -> Found | None:
    """Without their manifest, safetensors shards still tell by their names whether all are there."""
    if not (shards := numbered_shards(manifest)):
        return None
    counts = {int(match["count"]) for shard in shards if (match := _SHARD.fullmatch(shard.location.name))}
    if counts != {len(shards)}:
        names = first_few([shard.location.name for shard in shards], 20)
        raise DamagedFileError(f"{manifest}: is missing, and the shards that are there are not one whole set: {names}")
    return Found(Format.SAFETENSORS, manifest, tuple(shards))


def find_shards(location: Location) -> Found | None:
    """The sharded checkpoint that a manifest, one shard, or the name that it was saved under stands for.

    In `Found.files` the manifest comes last.
    """
    name = location.name
    if is_manifest(name):
        return _listed_shards(file) if (file := file_at(location)) else _unlisted_shards(location)
    if usual := manifest_of(name):
        manifests = (entry for entry in siblings(location) if is_manifest(entry.location.name))
        if file := next((entry for entry in manifests if name in read_manifest(entry)), None):
            return _listed_shards(file)
        return _unlisted_shards(location.parent / usual)
    # Keras's numbers may just as well be epochs, so only a manifest makes such a file a shard.
    if match := _KERAS_SHARD.fullmatch(name):
        file = file_at(location.parent / (match["stem"] + KERAS_MANIFEST_SUFFIX))
        return _listed_shards(file) if file and name in read_manifest(file) else None
    if name.endswith(".safetensors") and not location.find():
        return find_shards(location + MANIFEST_SUFFIX)
    return None
