"""The listing of an HDF5 file, through h5py. Nothing that leads out of the file is followed.

h5py reads one data set at a time under a global lock, and a remote one in many small requests. So it is asked where
the bytes of each data set lie, and reads only those that are not stored as one plain range.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

import h5py
import numpy as np

from tfwire.checkpoints.formats.base import UnsupportedError, checked_shape, located
from tfwire.checkpoints.formats.zips import MAX_DEFLATE_RATIO, RangedFile
from tfwire.checkpoints.tensors import Array, TensorInfo
from tfwire.errors import DamagedFileError, LimitError, TfwireError
from tfwire.files import Location
from tfwire.protos import dtypes
from tfwire.protos.tensors import to_strings

type Opener = Callable[[], IO[bytes]]
# Any other filter would make HDF5 look for a plug-in to run.
_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32, h5py.h5z.FILTER_LZF}
# The records of one layer's groups lie within a few kilobytes of each other.
_READ_AHEAD = 16 << 10


class Hdf5Array(NamedTuple):
    info: TensorInfo
    # Where its little-endian values start in the HDF5 file. None if only h5py can read them.
    offset: int | None


class Contents(NamedTuple):
    data_sets: dict[str, Hdf5Array]
    # Every group by path, with "" for the root, and those of the wanted attributes that it has.
    groups: dict[str, dict[str, str]]


def opener(location: Location, start: int, size: int) -> Opener:
    return lambda: io.BufferedReader(RangedFile(location, start, size), _READ_AHEAD)


@contextmanager
def _opened(open_file: Opener) -> Iterator[Any]:
    try:
        with open_file() as stream, h5py.File(stream, "r") as file:
            yield file
    except TfwireError:
        raise
    except (OSError, RuntimeError, ValueError, TypeError, LookupError, OverflowError) as error:
        raise DamagedFileError(f"not a valid HDF5 file: {str(error)[:200]}") from None


def _element_type(data_set: Any, stored: np.dtype[Any]) -> dtypes.DType:
    if stored.kind == "V" and stored.itemsize == 2 and h5py.Dataset(data_set).attrs.get("dtype") == "bfloat16":
        return dtypes.BY_NAME["bfloat16"]
    if h5py.check_string_dtype(stored) or (stored.kind != "O" and stored.name in dtypes.BY_NAME):
        return dtypes.from_numpy(stored)
    raise UnsupportedError(f"its HDF5 type ({stored}) is not one that Keras writes")


def _describe(data_set: Any) -> Hdf5Array:
    layout = data_set.get_create_plist()
    if layout.get_layout() == h5py.h5d.VIRTUAL or layout.get_external_count():
        raise UnsupportedError("its values are in other files (HDF5 external or virtual storage), which are never read")
    if not {layout.get_filter(index)[0] for index in range(layout.get_nfilters())} <= _FILTERS:
        raise UnsupportedError("it is compressed with an HDF5 plug-in, which is never run")
    stored, size = data_set.dtype, data_set.get_storage_size()
    dtype = _element_type(data_set, stored)
    info = TensorInfo.of(checked_shape(data_set.shape), dtype)
    if info.size * stored.itemsize > size * (MAX_DEFLATE_RATIO if layout.get_nfilters() else 1):
        raise LimitError(f"{size:,} stored bytes cannot hold {info}")
    is_plain = dtype.itemsize and stored.byteorder != ">" and data_set.get_type() == h5py.h5t.py_create(stored)
    return Hdf5Array(info, data_set.get_offset() if is_plain and size == info.nbytes else None)


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value if isinstance(value, str) else ""


def _attributes(group: Any, wanted: Sequence[str]) -> dict[str, str]:
    return {name: _text(h5py.Group(group).attrs[name]) for name in wanted if h5py.h5a.exists(group, name.encode())}


def read_contents(open_file: Opener, size: int, attributes: Sequence[str]) -> Contents:
    with _opened(open_file) as file:
        root = h5py.h5g.open(file.id, b"/")
        links: list[tuple[bytes, int]] = []
        root.links.visit(lambda path, link: links.append((path, link.type)), info=True)
        contents = Contents({}, {"": _attributes(root, attributes)})
        for stored_path, link_type in links:
            path = stored_path.decode(errors="surrogateescape")
            try:
                if link_type != h5py.h5l.TYPE_HARD:
                    raise UnsupportedError("it is an HDF5 external or soft link, which is never followed")
                item = h5py.h5o.open(root, stored_path)
                if isinstance(item, h5py.h5d.DatasetID):
                    contents.data_sets[path] = _describe(item)
                elif isinstance(item, h5py.h5g.GroupID):
                    contents.groups[path] = _attributes(item, attributes)
            except TfwireError as error:
                raise located(error, repr(path)) from None
    plain = sorted((offset, info.nbytes) for info, offset in contents.data_sets.values() if offset is not None)
    end = 0
    for offset, nbytes in [*plain, (size, 0)]:
        # Data sets that shared their bytes would let a small file fill any memory.
        if offset < end:
            raise DamagedFileError("its data sets overlap, or reach past its end")
        end = offset + nbytes
    if sum(data_set.info.nbytes for data_set in contents.data_sets.values()) > size * MAX_DEFLATE_RATIO:
        raise LimitError(f"{size:,} bytes cannot hold its data sets")
    return contents


def read_data_sets(open_file: Opener, wanted: dict[str, TensorInfo]) -> dict[str, Array]:
    arrays = {}
    with _opened(open_file) as file:
        for path, info in wanted.items():
            array = np.asarray(file[path.encode(errors="surrogateescape")][...])
            if info.dtype == "string":
                arrays[path] = np.fromiter(to_strings(array), object, array.size).reshape(info.shape)
            else:
                arrays[path] = array.view(info.type.numpy) if array.dtype.kind == "V" else array.astype(info.type.numpy)
    return arrays
