"""What the features.json and dataset_info.json of TensorFlow Datasets (TFDS) say about the records beside them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from tfwire.datasets.find import TFDS_FILES, TFDS_SHARD
from tfwire.datasets.shards import Shard
from tfwire.datasets.types import ENCODING, LABELS, Shape, kind_of, type_of
from tfwire.errors import DamagedFileError
from tfwire.files import Location

_RAW = {
    "audio": "audio stays as TFDS stored it",
    "video": "a video stays a list of encoded frames",
}


@contextmanager
def _reading(file: Location) -> Iterator[Any]:
    data = file.read()
    try:
        yield json.loads(data)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise DamagedFileError(f"{file}: is not as TFDS writes it ({cause}); give schema= to do without it") from None


def _sizes(sizes: list[Any]) -> Shape:
    return tuple(None if int(size) < 0 else int(size) for size in sizes)


class Description:
    """A folder of TFDS. A nested feature is named by its path, as in "steps/observation/image"."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self.fields: dict[str, pa.Field] = {}
        # The features that keep the lists in which they are stored, each with the reason.
        self.raw: dict[str, str] = {}
        with _reading(folder / TFDS_FILES[0]) as features:
            self._describe(features, [], ())
        with _reading(folder / TFDS_FILES[1]) as info:
            self.name, self.version = str(info.get("name", "")), str(info.get("version", ""))
            # The number of records in each shard of each split.
            self.splits: dict[str, list[int]] = {
                split["name"]: list(map(int, split.get("shardLengths", []))) for split in info.get("splits", [])
            }

    def counts(self, shards: Sequence[Shard]) -> list[int] | None:
        """The number of records in each of these shards, if all are known."""
        counts = []
        for shard in shards:
            name = TFDS_SHARD.fullmatch(shard.location.name)
            lengths = self.splits.get(name["split"], []) if name else []
            if not name or len(lengths) != int(name["count"]) or int(name["number"]) >= len(lengths):
                return None
            counts.append(lengths[int(name["number"])])
        return counts if min(counts) >= 0 else None

    def _describe(self, feature: dict[str, Any], path: list[str], steps: Shape) -> None:
        """`steps` has the length of each sequence that the feature lies in."""
        name = "/".join(path)
        if "featuresDict" in feature:
            for key, child in feature["featuresDict"].get("features", {}).items():
                self._describe(child, [*path, key], steps)
        elif "sequence" in feature:
            sequence = feature["sequence"]
            self._describe(sequence["feature"], path, (*steps, *_sizes([sequence.get("length", -1)])))
        elif "translation" in feature:
            translation = feature["translation"]
            varying = translation.get("variableLanguagesPerExample")
            for key in ["language", "translation"] if varying else translation.get("languages", []):
                self._describe({"text": {}}, [*path, key], (*steps, None) if varying else steps)
        elif len(steps) > 1:
            self.raw[name] = "a sequence of sequences stays its flat values and its row lengths"
        elif "tensor" in feature or "boundingBox" in feature:
            self._tensor(name, feature.get("tensor") or feature["boundingBox"], steps)
        elif "classLabel" in feature:
            self._add(name, steps, pa.int64(), self._labels(path))
        elif "text" in feature:
            self._add(name, steps, pa.string())
        elif "image" in feature:
            self._add(name, steps, pa.large_binary())
        else:
            kind = str(feature.get("pythonClassName") or feature["type"]).rpartition(".")[2]
            other = f"{kind} is described in a way that tfwire does not read"
            self.raw[name or "*"] = next((why for key, why in _RAW.items() if key in feature), other)

    def _tensor(self, name: str, tensor: dict[str, Any], steps: Shape) -> None:
        shape, dtype = _sizes(tensor.get("shape", {}).get("dimensions", [])), tensor["dtype"]
        encoding = tensor.get("encoding", "none").lower()
        if dtype in ("string", "str", "object", "bytes"):
            # TFDS keeps text in its Text feature, and any bytes in these.
            element = pa.large_binary()
        else:
            element = pa.type_for_alias(dtype) if dtype != "bfloat16" and "complex" not in dtype else pa.null()
        if not kind_of(element):
            self.raw[name] = f"Arrow has no {dtype}"
        elif 0 in (*steps, *shape):
            self.raw[name] = "its shape leaves no room for values"
        elif (*steps, *shape).count(None) > 1 or (encoding != "none" and None in shape):
            self.raw[name] = "an encoded tensor whose shape varies stays encoded"
        else:
            metadata = None if encoding == "none" else {ENCODING: encoding}
            self._add(name, (*steps, *shape), element, metadata, bool(tensor.get("optional")))

    def _labels(self, path: list[str]) -> dict[bytes, str] | None:
        file = self._folder / f"{'-'.join(key.replace('/', '.') for key in path)}.labels.txt"
        if not file.find():
            return None
        names = [line.strip() for line in file.read().decode(errors="replace").split("\n") if line.strip()]
        return {LABELS: json.dumps(names)}

    def _add(self, name: str, shape: Shape, element: pa.DataType, metadata: Any = None, optional: bool = False) -> None:
        self.fields[name] = pa.field(name, type_of(shape, element), optional, metadata)
