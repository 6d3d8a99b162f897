"""A checkpoint as a lazy mapping from names to arrays."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, cast

from tfwire.checkpoints.formats import Format, Found
from tfwire.checkpoints.formats.base import TensorReader
from tfwire.checkpoints.keras_names import KerasNames, name_keras_tensors
from tfwire.checkpoints.layers import Architecture
from tfwire.checkpoints.locate import resolve
from tfwire.checkpoints.object_graph import GRAPH_KEY, ObjectGraph
from tfwire.checkpoints.roles import Role, assign_roles
from tfwire.checkpoints.saved_model import keras_architecture, saved_model_of
from tfwire.checkpoints.tensors import Array, TensorInfo, Tensors
from tfwire.errors import unknown_name
from tfwire.files import Entry, Location, PathArg, StorageOptions, locate
from tfwire.units import format_bytes, plural

if TYPE_CHECKING:
    from tfwire.checkpoints.formats.keras import KerasReader


class _InfoView(Mapping[str, TensorInfo]):
    """A read-only view of the listing, whose KeyError suggests names."""

    def __init__(self, info: dict[str, TensorInfo], location: Location) -> None:
        self._info, self._location = info, location

    def __getitem__(self, name: str) -> TensorInfo:
        if name not in self._info:
            raise unknown_name("tensor", str(name), self._info, self._location)
        return self._info[name]

    def __contains__(self, name: object) -> bool:
        return name in self._info

    def get(self, name: str, default: Any = None) -> Any:
        return self._info.get(name, default)

    def __iter__(self) -> Iterator[str]:
        return iter(self._info)

    def __len__(self) -> int:
        return len(self._info)

    def __repr__(self) -> str:
        return repr(self._info)


class Checkpoint(Mapping[str, Array]):
    """The tensors of a checkpoint, by name. Each lookup reads and checks the tensor anew.

    `info` gives shapes, dtypes and sizes without reading any. No file stays open, so there is nothing to close.
    """

    def __init__(self, reader: TensorReader) -> None:
        self.reader = reader
        self.location, self.format = reader.found.location, reader.found.format
        self.info: Mapping[str, TensorInfo] = _InfoView(reader.info, self.location)

    def load(self, names: Iterable[str] | None = None) -> dict[str, Array]:
        """Read all tensors, or the named ones, in parallel."""
        wanted = self._wanted(names)
        arrays = self.reader.read(wanted)
        if self.reader.mmap:
            for array in arrays.values():
                array.flags.writeable = False
        return arrays if list(arrays) == wanted else {name: arrays[name] for name in wanted}

    def stream(self, names: Iterable[str] | None = None) -> Iterator[tuple[str, Array]]:
        """Each name with its array, reading ahead only as far as a few megabytes of small tensors."""
        return Tensors(self.reader.info, self.load).stream(self._wanted(names))

    def _wanted(self, names: Iterable[str] | None) -> list[str]:
        if names is None:
            return list(self.reader.info)
        wanted = list(dict.fromkeys([names] if isinstance(names, str) else names))
        for name in wanted:
            if name not in self.reader.info:
                raise unknown_name("tensor", str(name), self.reader.info, self.location)
        return wanted

    @cached_property
    def object_graph(self) -> ObjectGraph | None:
        """The graph of an object-based (TensorFlow 2) checkpoint."""
        if GRAPH_KEY not in self or self.info[GRAPH_KEY][:2] != ((), "string"):
            return ObjectGraph.from_metadata(self.reader.metadata, self, self.location)
        return ObjectGraph(self[GRAPH_KEY].item(), {name: name for name in self}, self.location)

    @cached_property
    def saved_model(self) -> Entry | None:
        """The `saved_model.pb` that this checkpoint belongs to."""
        return saved_model_of(self.location)

    @cached_property
    def _keras(self) -> KerasNames | None:
        if self.format is not Format.KERAS:
            return None
        reader = cast("KerasReader", self.reader)
        return name_keras_tensors(reader.info, reader.groups, reader.config, reader.is_legacy)

    @cached_property
    def roles(self) -> dict[str, Role]:
        """Whether each tensor is "model", "optimizer" or "bookkeeping". In doubt it is "model"."""
        return self._keras.roles if self._keras else assign_roles(self.reader.info, self.object_graph)

    @cached_property
    def readable_names(self) -> dict[str, str]:
        """A distinct name for each tensor: that of its layer and variable, where the file tells them."""
        if self._keras:
            return self._keras.readable
        return self.object_graph.readable_names() if self.object_graph else {name: name for name in self}

    @cached_property
    def architecture(self) -> Architecture:
        """The classes and settings of the model's layers, as far as Keras noted them."""
        if self._keras:
            return self._keras.architecture
        if self.saved_model and self.object_graph:
            return keras_architecture(self.saved_model, self.object_graph)
        return Architecture()

    def __getitem__(self, name: str) -> Array:
        return self.load([name])[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default

    def __contains__(self, name: object) -> bool:
        return name in self.reader.info

    def __iter__(self) -> Iterator[str]:
        return iter(self.reader.info)

    def __len__(self) -> int:
        return len(self.reader.info)

    # Comparing two as mappings would read every tensor, so they compare by identity. See `diff_checkpoints`.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return _open, (self.reader.found, self.reader.mmap)

    def __repr__(self) -> str:
        size = sum(info.nbytes for info in self.reader.info.values())
        return (
            f"<Checkpoint {str(self.location)!r}: {self.format}, {plural(len(self), 'tensor')}, {format_bytes(size)}>"
        )


def _open(found: Found, mmap: bool = False) -> Checkpoint:
    return Checkpoint(found.format.traits.open(found, mmap))


def open_checkpoint(path: PathArg, *, mmap: bool = False, storage_options: StorageOptions = None) -> Checkpoint:
    """Open a V1 or V2 checkpoint, a SavedModel, a frozen graph, or a Keras, safetensors or npz file.

    `path` is a prefix, any member file, a folder, a `checkpoint` state file or the index of a set of shards. Only
    the listing is read. Arrays are writable and the caller's own; with `mmap` they are read-only, and views of the
    file where it is local and holds them whole. Either way every checksum is checked.

        checkpoint = open_checkpoint("training/")
        kernel = checkpoint["dense/kernel"]
    """
    return _open(resolve(locate(path, storage_options)), mmap)


_open_again = lru_cache(maxsize=1)(_open)


def _open_for_script(path: PathArg, storage_options: StorageOptions) -> Checkpoint:
    """Scripts call `load_variable` once for each name, so the listing is kept while its files are unchanged."""
    found = resolve(locate(path, storage_options))
    reusable = found.format is not Format.FROZEN and all(file.version for file in found.files)
    return _open_again(found) if reusable else _open(found)


def list_variables(ckpt_dir_or_file: PathArg, *, storage_options: StorageOptions = None) -> list[tuple[str, list[int]]]:
    """The name and shape of every tensor, by name, as `tf.train.list_variables` gives them."""
    info = _open_for_script(ckpt_dir_or_file, storage_options).reader.info
    return [(name, list(info[name].shape)) for name in sorted(info)]


def load_variable(ckpt_dir_or_file: PathArg, name: str, *, storage_options: StorageOptions = None) -> Any:
    """One tensor, as `tf.train.load_variable` gives it: ":0" may follow the name, and a scalar is not an array."""
    checkpoint = _open_for_script(ckpt_dir_or_file, storage_options)
    array = checkpoint[name if name in checkpoint else name.removesuffix(":0")]
    return array if array.ndim else array[()]
