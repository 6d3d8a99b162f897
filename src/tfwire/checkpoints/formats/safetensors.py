"""Safetensors: a u64 size, a JSON header of that size, then the raw tensors back to back.

The safetensors library needs every tensor in memory to write a file and reads only local ones, so it is not used.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tfwire.checkpoints.formats import Found
from tfwire.checkpoints.formats.base import Destination, UnsupportedError, checked_shape, is_text, located, parsing
from tfwire.checkpoints.formats.fetch import DataFile
from tfwire.checkpoints.formats.manifests import MANIFEST_SUFFIX, is_manifest, numbered_shards, read_manifest
from tfwire.checkpoints.formats.publish import Publisher
from tfwire.checkpoints.formats.ranges import RangeReader, TensorPart
from tfwire.checkpoints.formats.recognize import lookups, shard_suffix
from tfwire.checkpoints.tensors import TYPES, Array, TensorInfo, Tensors
from tfwire.errors import DamagedFileError, LimitError, TfwireError
from tfwire.files import Entry, Location, output_file
from tfwire.files.workers import ordered_map
from tfwire.protos.tensors import to_raw
from tfwire.units import first_few, plural

# The library's own limit.
MAX_HEADER_SIZE = 100_000_000
METADATA = "__metadata__"
CODES = {
    "bool": "BOOL",
    "bfloat16": "BF16",
    "complex64": "C64",
    "float8_e5m2": "F8_E5M2",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
    "float8_e8m0fnu": "F8_E8M0",
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"{kind[0].upper()}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}
_DTYPES = {code: TYPES[name] for name, code in CODES.items()}


class _Header(NamedTuple):
    """What the header of one file says."""

    # Each tensor, with the offset of its bytes in the file.
    tensors: dict[str, tuple[TensorInfo, int]]
    metadata: dict[str, str]
    # Where the last tensor ends, and so should the file.
    end: int


def _read_header(file: Entry) -> tuple[dict[str, Any], int]:
    read = DataFile(file.location).read
    size = int.from_bytes(read(0, min(8, file.size)), "little")
    if 8 + size > file.size:
        raise DamagedFileError("it is not a safetensors file, or is cut short within its header")
    if size > MAX_HEADER_SIZE:
        raise LimitError(f"a header of {size:,} bytes is past the limit of {MAX_HEADER_SIZE:,}")
    try:
        header = json.loads(read(8, size).decode())
    except (ValueError, RecursionError) as error:
        raise DamagedFileError(f"its header is not valid JSON: {error}") from None
    if not isinstance(header, dict):
        raise DamagedFileError("its header is not a JSON object")
    return header, 8 + size


def _describe(entry: Any, data_start: int) -> tuple[TensorInfo, int]:
    match entry:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [int(start), int(stop)]}:
            if code not in _DTYPES:
                raise UnsupportedError(f"NumPy has no type for {code[:100]}")
            info = TensorInfo.of(checked_shape(shape), _DTYPES[code])
            if stop - start != info.nbytes:
                raise DamagedFileError(f"its entry gives {stop - start:,} bytes for {info}")
            return info, data_start + start
    raise DamagedFileError("its entry lacks a dtype, a shape or two offsets")


def _list(file: Entry) -> _Header:
    with parsing(file):
        header, end = _read_header(file)
        metadata, tensors = header.pop(METADATA, None), {}
        for name, entry in header.items():
            try:
                tensors[name] = _describe(entry, end)
            except TfwireError as error:
                raise located(error, f"tensor {name!r}") from None
        for offset, size, name in sorted((offset, info.nbytes, name) for name, (info, offset) in tensors.items()):
            if offset != end:
                raise DamagedFileError(f"tensor {name!r} does not start where the one before it ends")
            end += size
    texts = metadata.items() if isinstance(metadata, dict) else ()
    return _Header(tensors, {name: text for name, text in texts if isinstance(text, str)}, end)


class SafetensorsReader(RangeReader):
    has_checksums = False

    def __init__(self, found: Found, mmap: bool) -> None:
        super().__init__(found, mmap)
        shards = [file for file in found.files if not is_manifest(file.location.name)]
        expected = read_manifest(found.files[-1]) if len(shards) < len(found.files) else {}
        listings = list(ordered_map(_list, shards, lookups(found.location)))
        self.files = [DataFile(file.location, file) for file in shards]
        self.metadata = {name: text for listing in listings for name, text in listing.metadata.items()}
        self._ends = [listing.end for listing in listings]
        self._parts: dict[str, TensorPart] = {}
        for shard, (file, listing) in enumerate(zip(shards, listings, strict=True)):
            if lacking := [name for name in expected.get(file.location.name, ()) if name not in listing.tensors]:
                raise DamagedFileError(f"{file.location}: lacks {first_few(lacking, 5)}, which its index.json lists")
            for name, (info, offset) in listing.tensors.items():
                if other := self._parts.get(name):
                    raise DamagedFileError(f"{file.location}: tensor {name!r} is in {shards[other.shard].location} too")
                self._parts[name] = TensorPart(shard, offset, info.nbytes, name, info.shape, None, info)
        self.info = {name: self._parts[name].detail for name in sorted(self._parts)}

    def parts(self, name: str) -> Sequence[TensorPart]:
        return (self._parts[name],)

    def decode(self, part: TensorPart, data: memoryview, crc: int | None) -> Array:
        return np.ndarray(part.shape, part.detail.type.numpy, data)

    def shard_problems(self) -> list[str]:
        problems = {self.files[shard].location: self.shortfall(shard, end) for shard, end in enumerate(self._ends)}
        return [f"{location}: {problem}" for location, problem in problems.items() if problem]

    def file_problems(self) -> list[str]:
        return [
            f"{file.location}: has {plural(file.size - end, 'byte')} after its last tensor, "
            "so the safetensors library refuses it"
            for file, end in zip(self.found.files, self._ends, strict=False)
            if file.size > end
        ]


def members(location: Location) -> list[Location]:
    """The one file of this name, or the manifest and shards that were saved under it."""
    manifest = location + MANIFEST_SUFFIX
    whole = [file for file in (location, manifest) if file.exists()]
    return whole + [entry.location for entry in numbered_shards(manifest)]


def holds_name(name: str) -> bool:
    return is_text(name) and name != METADATA


def obstacle(name: str, tensors: Tensors) -> str | None:
    return None if tensors.info[name].type.numpy_name in CODES else tensors.info[name].dtype


def _write_file(file: BinaryIO, tensors: Tensors, names: Sequence[str], metadata: Mapping[str, str]) -> None:
    # The widest types come first, which aligns every tensor without padding.
    names = sorted(names, key=lambda name: -tensors.info[name].type.itemsize)
    header: dict[str, Any] = {METADATA: dict(metadata)} if metadata else {}
    offset = 0
    for name in names:
        info = tensors.info[name]
        offsets = [offset, offset := offset + info.nbytes]
        header[name] = {"dtype": CODES[info.type.numpy_name], "shape": info.shape, "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_HEADER_SIZE:
        raise LimitError(f"a safetensors header of {len(text):,} bytes is past the limit of {MAX_HEADER_SIZE:,}")
    file.write(len(text).to_bytes(8, "little") + text)
    for _, array in tensors.stream(names):
        file.write(to_raw(array).data)


def _shares(info: Mapping[str, TensorInfo], count: int) -> list[list[str]]:
    """The names in order, in `count` lists of about equal size. None is empty, as a manifest could not list it."""
    shares: list[list[str]] = [[]]
    total, done = sum(tensor.nbytes for tensor in info.values()), 0
    for position, (name, tensor) in enumerate(info.items()):
        is_full = (2 * done + tensor.nbytes) * count > 2 * total * len(shares)
        if shares[-1] and len(shares) < count and (is_full or len(info) - position <= count - len(shares)):
            shares.append([])
        shares[-1].append(name)
        done += tensor.nbytes
    return shares


def write(destination: Destination, tensors: Tensors) -> None:
    location, shares = destination.location, _shares(tensors.info, destination.shards)
    if len(shares) == 1:
        stale = [file for file in members(location) if file != location] if destination.overwrite else []
        with output_file(location, destination.overwrite) as file:
            _write_file(file, tensors, shares[0], destination.metadata)
        for old in stale:
            old.remove()
        return
    stem = location.name[: -len(".safetensors")]
    files = {f"{stem}{shard_suffix(n, len(shares))}.safetensors": names for n, names in enumerate(shares, 1)}
    manifest = {
        "metadata": {"total_size": sum(info.nbytes for info in tensors.info.values())},
        "weight_map": {name: shard for shard, names in files.items() for name in names},
    }
    with Publisher(location, destination.overwrite, members) as publisher:
        for names in shares:
            with publisher.new_file() as file:
                _write_file(file, tensors, names, destination.metadata)
        with publisher.new_file() as file:
            file.write(json.dumps(manifest, indent=2).encode())
        publisher.publish([*[location.parent / name for name in files], location + MANIFEST_SUFFIX])
