"""The JSON files that list the shards of a safetensors or Keras checkpoint. Both have a `weight_map`."""

from __future__ import annotations

import json
import re

from tfwire.errors import DamagedFileError, LimitError
from tfwire.files import Entry

SAFETENSORS_MANIFEST, KERAS_MANIFEST = ".safetensors.index.json", ".weights.json"
MAX_MANIFEST_SIZE = 100_000_000
# Transformers adds a variant between the two endings: model.safetensors.index.fp16.json.
_MANIFEST = re.compile(r".+(\.safetensors\.index(\.\w+)?|\.weights)\.json", re.DOTALL)
_SAFETENSORS_SHARD = re.compile(r"(?P<stem>.+?)(\.safetensors)?-\d{5}-of-(?P<count>\d{5,6})\.safetensors", re.DOTALL)


def is_manifest(name: str) -> bool:
    return bool(_MANIFEST.fullmatch(name))


def manifest_of(shard_name: str) -> str | None:
    """The name of the manifest that must exist if a file's name says that it is one safetensors shard of several."""
    match = _SAFETENSORS_SHARD.fullmatch(shard_name)
    return match["stem"] + SAFETENSORS_MANIFEST if match and int(match["count"]) > 1 else None


def read_manifest(file: Entry) -> dict[str, list[str]]:
    """For each shard's file name, the tensors (in Keras, the groups) that it should hold."""
    if file.size > MAX_MANIFEST_SIZE:
        raise LimitError(f"{file.location}: {file.size:,} bytes are past the limit of {MAX_MANIFEST_SIZE:,}")
    data, shards = file.location.read(), dict[str, list[str]]()
    try:
        for name, files in json.loads(data)["weight_map"].items():
            for shard in [files] if isinstance(files, str) else files:
                shards.setdefault(shard, []).append(name)
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        raise DamagedFileError(f"{file.location}: is not JSON with a weight_map from names to files") from None
    for shard in shards:
        if not isinstance(shard, str) or not re.fullmatch(r"(?!\.\.?$)[^/\\:\0]+", shard):
            raise DamagedFileError(f"{file.location}: names the shard {shard!r}, which is not a file in its own folder")
    return dict(sorted(shards.items()))
