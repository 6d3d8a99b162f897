"""The formats that hold tensors, and the one table that knows each of them. This module loads no heavy library.

v1, v2, frozen, safetensors, npz, keras   one format each; the two TensorFlow writers have modules of their own
recognize, manifests, state               telling the files apart, and the small files that point to others
base, ranges, fetch, zips, hdf5           what the readers share
publish                                   what the writers share
"""

from __future__ import annotations

from enum import StrEnum
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, cast

from tfwire.files import Entry, Location

if TYPE_CHECKING:
    from tfwire.checkpoints.formats.base import TensorReader, WriterModule


class Format(StrEnum):
    V1 = "V1"
    V2 = "V2"
    FROZEN = "frozen graph"
    SAFETENSORS = "safetensors"
    NPZ = "npz"
    KERAS = "Keras"

    @property
    def traits(self) -> FormatTraits:
        return FORMATS[self]

    @property
    def is_tensorflow(self) -> bool:
        return self.traits.is_tensorflow


class Found(NamedTuple):
    """The files of one checkpoint."""

    format: Format
    # The prefix, the manifest of a set of shards, or the file where there is only one.
    location: Location
    # The files that say what it holds, which is all of them except the data of a V2 bundle.
    files: tuple[Entry, ...]


class FormatTraits(NamedTuple):
    title: str
    # The reading class and the writing module, by name, so that using one format does not import the others.
    reader: str
    writer: str = ""
    # The endings that tell this format from a file's name.
    suffixes: tuple[str, ...] = ()
    # Whether TensorFlow restores from it. Only these formats have slices, and the object graph as a tensor.
    is_tensorflow: bool = False
    writes_shards: bool = False

    def open(self, found: Found, mmap: bool) -> TensorReader:
        module, _, name = self.reader.partition(".")
        return cast("TensorReader", getattr(import_module(f"{__name__}.{module}"), name)(found, mmap))

    @property
    def writer_module(self) -> WriterModule:
        return cast("WriterModule", import_module(f"{__name__}.{self.writer}"))


FORMATS = {
    Format.V1: FormatTraits("TensorFlow V1 checkpoint", "v1.V1Reader", "v1_writer", is_tensorflow=True),
    Format.V2: FormatTraits(
        "TensorFlow V2 checkpoint", "v2.V2Reader", "v2_writer", is_tensorflow=True, writes_shards=True
    ),
    Format.FROZEN: FormatTraits("frozen graph", "frozen.FrozenGraphReader"),
    Format.SAFETENSORS: FormatTraits(
        "safetensors", "safetensors.SafetensorsReader", "safetensors", (".safetensors",), writes_shards=True
    ),
    Format.NPZ: FormatTraits("npz", "npz.NpzReader", "npz", (".npz",)),
    Format.KERAS: FormatTraits("Keras file", "keras.KerasReader", "", (".keras", ".h5", ".hdf5", ".weights.json")),
}


def format_by_suffix(name: str) -> Format | None:
    return next((format for format, traits in FORMATS.items() if name.lower().endswith(traits.suffixes)), None)
