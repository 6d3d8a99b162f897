"""NumPy's .npz: a zip archive with one .npy file for each array. Pickles are never read or written."""

import io
import json
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from tfwire.checkpoints.formats import Found, zips
from tfwire.checkpoints.formats.base import (
    Destination,
    UnsupportedError,
    checked_shape,
    encode_name,
    is_text,
    located,
    parsing,
)
from tfwire.checkpoints.formats.fetch import DataFile
from tfwire.checkpoints.formats.ranges import RangeReader, TensorPart
from tfwire.checkpoints.formats.recognize import lookups
from tfwire.checkpoints.tensors import TYPES, Array, Shape, TensorInfo, Tensors
from tfwire.errors import DamagedFileError, TfwireError
from tfwire.files import Entry, Location, output_file
from tfwire.files.workers import ordered_map
from tfwire.protos import dtypes
from tfwire.protos.tensors import to_raw, to_strings

# The types of TensorFlow's that a .npy header can name. Those of ml_dtypes would come back as plain bytes.
NUMPY_NAMES = {"bool", "object", "float16", "float32", "float64", "complex64", "complex128"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


class _Header(NamedTuple):
    size: int
    shape: Shape
    dtype: np.dtype[Any]
    fortran_order: bool


@lru_cache(maxsize=256)
def _parse_header(text: bytes) -> _Header:
    file = io.BytesIO(text)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, fortran_order, dtype = read_header(file)
    if dtype.hasobject:
        raise UnsupportedError("it is a pickle, which could run code; save it as an array of numbers or strings")
    return _Header(file.tell(), checked_shape(shape), dtype, fortran_order)


def _describe(file: Entry, member: zipfile.ZipInfo) -> tuple[TensorPart, TensorInfo]:
    start, head = zips.member_start(file, member)
    text = bytes(zips.inflated(member, head, zips.HEAD_SIZE))
    # The header ends with a newline, which its size in the first 12 bytes may also contain. Cutting it off there lets
    # arrays of one shape share the slow parse.
    header = _parse_header(text[: text.find(b"\n", 12) + 1])
    stored = member.file_size - header.size
    if header.dtype.kind in "SU" or header.dtype.name in NUMPY_NAMES:
        info = TensorInfo.of(header.shape, dtypes.from_numpy(header.dtype), stored)
    else:
        info = TensorInfo(header.shape, header.dtype.name, stored)
    if info.size * header.dtype.itemsize != stored or not header.dtype.itemsize:
        raise DamagedFileError(f"it has {stored:,} bytes for {info}")
    name = member.filename.removesuffix(".npy")
    return TensorPart(0, start, member.compress_size, name, info.shape, None, (member, header)), info


class NpzReader(RangeReader):
    def __init__(self, found: Found, mmap: bool) -> None:
        super().__init__(found, mmap)
        (file,) = found.files
        self.files = [DataFile(file.location, file)]

        def describe(member: zipfile.ZipInfo) -> tuple[TensorPart, TensorInfo]:
            try:
                with zips.unzipping():
                    return _describe(file, member)
            except TfwireError as error:
                raise located(error, f"tensor {member.filename.removesuffix('.npy')!r}") from None

        with parsing(file):
            members, comment = zips.directory(file)
            described = sorted(ordered_map(describe, members, lookups(file.location)), key=lambda one: one[0].offset)
            self._parts = {part.name: part for part, _ in described}
            if len(self._parts) < len(members):
                raise DamagedFileError("two members have the same name")
            if any(first.offset + first.size > second.offset for first, second in pairwise(self._parts.values())):
                raise DamagedFileError("two members claim the same bytes")
        self.info = dict(sorted((part.name, info) for part, info in described))
        with suppress(ValueError, AttributeError, RecursionError):  # A comment can be any text.
            self.metadata = {name: text for name, text in json.loads(comment).items() if isinstance(text, str)}

    def parts(self, name: str) -> Sequence[TensorPart]:
        return (self._parts[name],)

    def decode(self, part: TensorPart, data: memoryview, crc: int | None) -> Array:
        member, header = part.detail
        with zips.unzipping():
            values = zips.checked_content(member, data)[header.size :]
            array = np.ndarray(part.shape, header.dtype, values, order="F" if header.fortran_order else "C")
            if array.dtype.kind == "U":
                # NumPy takes the code points on trust, so decoding them checks them.
                str(values, "utf-32-be" if array.dtype.str[0] == ">" else "utf-32-le")
            if array.dtype.kind in "SU":
                return np.fromiter(to_strings(array), object, array.size).reshape(part.shape)
        return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def members(location: Location) -> list[Location]:
    return [location] if location.exists() else []


def holds_name(name: str) -> bool:
    """Whether a zip keeps the name as it is, and unpacking it stays within the folder."""
    return is_text(name) and "\0" not in name and ".." not in name.split("/") and len(encode_name(name)) < 65_000


def obstacle(name: str, tensors: Tensors) -> str | None:
    info = tensors.info[name]
    if info.dtype != "string":
        return None if info.type.numpy_name in NUMPY_NAMES or info.dtype not in TYPES else info.dtype
    # NumPy's strings have a fixed width, and are padded with zeros.
    items = to_strings(tensors.read([name])[name])
    if any(item.endswith(b"\0") for item in items):
        return "strings that end in a zero byte"
    if len(items) * max(map(len, items), default=0) > 8 * sum(map(len, items)) + (64 << 20):
        return "strings so uneven in length"
    return None


def _comment(destination: Destination) -> bytes:
    """Metadata goes into the archive's comment, which NumPy ignores. If it is too long, only its names do."""
    for metadata in (destination.metadata, dict.fromkeys(destination.metadata, "")):
        if metadata and len(text := json.dumps(dict(metadata)).encode()) <= zips.MAX_COMMENT_SIZE:
            return text
    return b""


def write(destination: Destination, tensors: Tensors) -> None:
    with (
        output_file(destination.location, destination.overwrite) as file,
        zips.ZipWriter(file, _comment(destination)) as archive,
    ):
        for name, array in tensors.stream(tensors.info):
            if array.dtype.hasobject:
                array = np.array(to_strings(array), bytes).reshape(array.shape)
            descr = npy.dtype_to_descr(array.dtype.newbyteorder("<"))
            with archive.open(f"{name}.npy") as member:
                npy.write_array_header_1_0(member, {"descr": descr, "fortran_order": False, "shape": array.shape})
                member.write(to_raw(array).data)
