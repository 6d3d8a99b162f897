"""Safetensors: a u64 size, a JSON header of that size, then the raw tensors back to back.

The safetensors library needs every tensor in memory to write a file and reads only local ones, so it is not used.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from tfwire.checkpoints.formats.fetch import DataFile
from tfwire.checkpoints.formats.ranges import Part, RangeSource
from tfwire.checkpoints.locate import Found
from tfwire.checkpoints.source import Array, TensorInfo, Tensors, checked_shape, located, parsing
from tfwire.errors import DamagedFileError, LimitError, TfwireError
from tfwire.protos import dtypes
from tfwire.protos.tensors import to_raw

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
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"{kind}{bits}": f"{kind[0].upper()}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}
_DTYPES = {code: dtypes.BY_NAME[name] for name, code in CODES.items()}


def _read_header(file: DataFile, file_size: int) -> tuple[dict[str, Any], int]:
    size = int.from_bytes(file.read(0, min(8, file_size)), "little")
    if 8 + size > file_size:
        raise DamagedFileError("it is not a safetensors file, or is cut short within its header")
    if size > MAX_HEADER_SIZE:
        raise LimitError(f"a header of {size:,} bytes is past the limit of {MAX_HEADER_SIZE:,}")
    try:
        header = json.loads(file.read(8, size).decode())
    except (ValueError, RecursionError) as error:
        raise DamagedFileError(f"its header is not valid JSON: {error}") from None
    if not isinstance(header, dict):
        raise DamagedFileError("its header is not a JSON object")
    return header, 8 + size


def _describe(entry: Any) -> tuple[TensorInfo, int]:
    match entry:
        case {"dtype": str(code), "shape": list(shape), "data_offsets": [int(start), int(stop)]}:
            if code not in _DTYPES:
                raise TfwireError(f"TensorFlow has no type for {code}")
            info = TensorInfo.of(checked_shape(shape), _DTYPES[code])
            if stop - start != info.nbytes:
                raise DamagedFileError(f"its entry gives {stop - start:,} bytes for {info}")
            return info, start
    raise DamagedFileError("its entry lacks a dtype, a shape or two offsets")


class Safetensors(RangeSource):
    has_checksums = False

    def __init__(self, found: Found, mmap: bool) -> None:
        super().__init__(found, mmap)
        (file,) = found.files
        self.files = [DataFile(file.location, file)]
        self.info = {}
        self._parts: dict[str, Part] = {}
        with parsing(file):
            header, self._end = _read_header(self.files[0], file.size)
            if isinstance(metadata := header.pop(METADATA, None), dict):
                self.metadata = metadata
            for name in sorted(header):
                try:
                    info, start = _describe(header[name])
                except TfwireError as error:
                    raise located(error, f"tensor {name!r}") from None
                self.info[name] = info
                self._parts[name] = Part(0, self._end + start, info.nbytes, name, info.shape, None, None)
            for part in sorted(self._parts.values()):
                if part.offset != self._end:
                    raise DamagedFileError(f"tensor {part.name!r} does not start where the one before it ends")
                self._end += part.size

    def parts(self, name: str) -> Sequence[Part]:
        return (self._parts[name],)

    def decode(self, part: Part, data: memoryview, crc: int | None) -> Array:
        return np.ndarray(part.shape, self.info[part.name].type.numpy, data)

    def shard_problems(self) -> list[str]:
        problem = self.shortfall(0, self._end)
        return [f"{self.found.location}: {problem}"] if problem else []


def write_safetensors(file: BinaryIO, tensors: Tensors, metadata: Mapping[str, str]) -> None:
    # The widest types come first, which aligns every tensor without padding.
    names = sorted(tensors.info, key=lambda name: -tensors.info[name].type.itemsize)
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
