"""Writing tensors in the format that a path's suffix asks for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tfwire.checkpoints import kinds
from tfwire.checkpoints.checkpoint import Checkpoint
from tfwire.checkpoints.formats.slices import WHOLE, Extents, check_count, tiling
from tfwire.checkpoints.kinds import Format
from tfwire.checkpoints.numbers import row_major
from tfwire.checkpoints.publish import Publisher, members
from tfwire.checkpoints.source import Array, Shape, TensorInfo, Tensors
from tfwire.errors import TfwireError, UsageError, unknown_name
from tfwire.files import PathArg, StorageOptions, locate, output_file, refuse_existing, refuse_overlap
from tfwire.protos import dtypes
from tfwire.protos.tensors import to_strings

# A number of even parts along the first axis, or each part's index, such as `numpy.s_[:10, 5:]`.
Slicing: TypeAlias = int | Sequence[slice | tuple[slice, ...]]
# Whoever names an output so expects a format that we do not write.
_FOREIGN_SUFFIXES = {".h5", ".hdf5", ".keras", ".pt", ".pth", ".bin", ".onnx", ".tflite", ".pb", ".npy", ".pkl"}
# Surrogates stand for the bytes of a key that is not UTF-8, which only a bundle can hold.
_UNFIT_TEXT, _UNFIT_KEY = re.compile("^\\Z|[\ud800-\udfff]"), re.compile("^\\Z|^\0|[\ud800-\udc7f\udd00-\udfff]")
_MEMBER_SUFFIXES = {kinds.INDEX, ".meta"}
# NumPy works out the name of a dtype anew each time, which is slow.
_dtype_of = cache(dtypes.from_numpy)


class Target:
    """Where tensors go and in which format. Everything that can be refused before writing is refused here."""

    def __init__(
        self, path: PathArg, version: int, shards: int, overwrite: bool, storage_options: StorageOptions
    ) -> None:
        self.location = location = locate(path, storage_options)
        self._shards, self._overwrite = shards, overwrite
        name, suffix = location.name, kinds.suffix_of(location.name)
        if version not in (1, 2):
            raise UsageError(f"the version is 1 or 2, not {version!r}")
        self.format = kinds.format_by_suffix(name) or (Format.V1 if version == 1 else Format.V2)
        if version == 1 and self.format is not Format.V1:
            raise UsageError(f"{location}: a version is for TensorFlow checkpoints, not for {self.format}")
        if not 1 <= shards < kinds.MAX_SHARDS or (shards > 1 and self.format is not Format.V2):
            raise UsageError(
                f"cannot write {shards} shards: only V2 takes several, and fewer than {kinds.MAX_SHARDS:,}"
            )
        if suffix in _FOREIGN_SUFFIXES:
            raise UsageError(f"{location}: tfwire does not write {suffix}; use .safetensors, .npz or a plain prefix")
        if suffix in _MEMBER_SUFFIXES or kinds.V1_SHARD.fullmatch(name) or kinds.V2_SHARD.fullmatch(name):
            raise UsageError(f"{location}: that names one file of a checkpoint; give only the prefix")
        entry = location.find()
        if (entry and entry.is_dir) or (isinstance(path, str) and path.endswith(("/", os.sep))):
            raise UsageError(f"{location}: is a folder; give a prefix in it, such as {location / 'model'}")
        if self.format is not Format.V2:
            refuse_existing(location, overwrite)
        if self.format.is_tensorflow:
            self._publisher = Publisher(location, overwrite)

    def refuse_inputs(self, inputs: Iterable[Checkpoint]) -> None:
        files = [file.location for checkpoint in inputs for file in checkpoint.source.found.files]
        for member in [self.location, *(members(self.location) if self.format.is_tensorflow else ())]:
            refuse_overlap(member, files)

    def obstacle(self, name: str, tensors: Tensors) -> str | None:
        """What it is about a tensor that the format cannot hold, if anything."""
        info = tensors.info[name]
        unfit = bool((_UNFIT_KEY if self.format is Format.V2 else _UNFIT_TEXT).search(name))
        if self.format is Format.V1:
            from tfwire.checkpoints.formats.v1_writer import WORST_SIZES

            holds = info.dtype in WORST_SIZES
        elif self.format is Format.SAFETENSORS:
            from tfwire.checkpoints.formats.safetensors import CODES, METADATA

            holds, unfit = info.type.numpy_name in CODES, unfit or name == METADATA
        elif self.format is Format.NPZ:
            from tfwire.checkpoints.formats import npz

            if info.dtype == "string" and (obstacle := npz.string_obstacle(tensors.read([name])[name])):
                return obstacle
            holds, unfit = info.type.numpy_name in npz.NUMPY_NAMES, unfit or not npz.is_member_name(name)
        else:
            holds = info.dtype != "resource"
        return "such a name" if unfit else None if holds else info.dtype

    def write(
        self,
        tensors: Tensors,
        slicing: Mapping[str, Sequence[Extents]] | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        if self.format is Format.V2:
            from tfwire.checkpoints.formats.v2_writer import write_bundle

            with self._publisher as publisher:
                write_bundle(publisher, tensors, slicing or {}, self._shards)
        elif self.format is Format.V1:
            from tfwire.checkpoints.formats.v1_writer import write_table

            with self._publisher as publisher:
                with publisher.new_file() as file:
                    write_table(file, tensors, slicing or {})
                publisher.publish_table()
        elif self.format is Format.SAFETENSORS:
            from tfwire.checkpoints.formats.safetensors import write_safetensors

            with output_file(self.location, self._overwrite) as file:
                write_safetensors(file, tensors, metadata or {})
        else:
            from tfwire.checkpoints.formats.npz import write_npz

            with output_file(self.location, self._overwrite) as file:
                write_npz(file, tensors)


def _prepare(value: Any) -> tuple[Array, TensorInfo]:
    array = np.asarray(value)
    # TensorFlow's quantised arrays have one field, which is named after the type.
    if len(fields := array.dtype.names or ()) == 1 and fields[0].startswith("q") and fields[0] in dtypes.BY_NAME:
        dtype = dtypes.BY_NAME[fields[0]]
        return array[fields[0]].astype(dtype.numpy, copy=False), TensorInfo.of(array.shape, dtype)
    if (dtype := _dtype_of(array.dtype)) is not dtypes.STRING:
        return array, TensorInfo.of(array.shape, dtype)
    # NumPy's fixed-width strings drop trailing zero bytes.
    array = (array if isinstance(value, np.ndarray) else np.asarray(value, object)).astype(object, copy=False)
    with suppress(TypeError):  # Unless all are bytes already.
        return array, TensorInfo.of(array.shape, dtype, sum(map(bytes.__len__, array.flat)))
    items = to_strings(array)
    strings = np.fromiter(items, object, len(items)).reshape(array.shape)
    return strings, TensorInfo.of(array.shape, dtype, sum(map(len, items)))


def _as_tensors(values: Mapping[str, ArrayLike], where: object) -> Tensors:
    if isinstance(values, Checkpoint):
        return Tensors(values.source.info, values.load)
    arrays, info = {}, {}
    for name, value in values.items():
        if not isinstance(name, str):
            raise UsageError(f"{where}: a tensor's name is a str, not {name!r}")
        try:
            arrays[name], info[name] = _prepare(value)
        except (TfwireError, ValueError) as error:
            raise UsageError(f"{where}: tensor {name!r}: {error}") from None
    return Tensors(info, lambda names: {name: row_major(arrays[name]) for name in names})


def _extents(index: slice | tuple[slice, ...], shape: Shape) -> Extents:
    sides = index if isinstance(index, tuple) else (index,)
    if len(sides) > len(shape) or not all(isinstance(side, slice) and side.step in (None, 1) for side in sides):
        raise UsageError(f"{index!r} is not a slice, without steps, of the shape {list(shape)}")
    spans = [range(size)[side] for side, size in zip(sides, shape, strict=False)]
    extents = [WHOLE if side == slice(None) else (s.start, len(s)) for side, s in zip(sides, spans, strict=True)]
    return (*extents, *[WHOLE] * (len(shape) - len(sides)))


def _slices(slicing: Slicing, shape: Shape) -> list[Extents]:
    if isinstance(slicing, int):
        if not shape or not 1 <= slicing <= shape[0]:
            raise UsageError(f"the shape {list(shape)} cannot be cut into {slicing} along its first axis")
        check_count(slicing)
        # The first parts take the remainder, as with TensorFlow's partitioners.
        size, extra = divmod(shape[0], slicing)
        slicing = [slice(*ends) for ends in pairwise(part * size + min(part, extra) for part in range(slicing + 1))]
    extents = list(dict.fromkeys(_extents(index, shape) for index in slicing))
    tiling(extents, shape)
    return extents


def save_checkpoint(
    prefix: PathArg,
    tensors: Mapping[str, ArrayLike],
    *,
    version: int = 2,
    shards: int = 1,
    slices: Mapping[str, Slicing] | None = None,
    overwrite: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Write arrays as a checkpoint that TensorFlow restores, or as .safetensors or .npz if `prefix` ends so.

    `shards` spreads a V2 checkpoint over that many data files. `slices` stores some tensors in parts: for each
    name, a number of parts along the first axis, or a list of indices such as `numpy.s_[:10, 5:]`. With
    `overwrite`, the prefix holds the old checkpoint or the new one at every moment, whatever stops the process.

        save_checkpoint("out/model", {"dense/kernel": kernel, "global_step": np.int64(100)})
    """
    target = Target(prefix, version, shards, overwrite, storage_options)
    where, prepared = target.location, _as_tensors(tensors, target.location)
    for name in prepared.info:
        if obstacle := target.obstacle(name, prepared):
            raise TfwireError(f"{where}: tensor {name!r}: {target.format} cannot hold {obstacle}")
    if slices and not target.format.is_tensorflow:
        raise UsageError(f"{where}: {target.format} has no slices")
    slicing = {}
    for name, wanted in (slices or {}).items():
        if name not in prepared.info:
            raise unknown_name("tensor", name, prepared.info, where)
        try:
            slicing[name] = _slices(wanted, prepared.info[name].shape)
        except TfwireError as error:
            raise UsageError(f"{where}: tensor {name!r}: {error}") from None
    target.write(prepared, slicing)
