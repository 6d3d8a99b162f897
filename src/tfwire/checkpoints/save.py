"""Writing tensors in the format that a path's suffix asks for."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import filterfalse, pairwise
from typing import Any

import numpy as np

from tfwire.checkpoints.checkpoint import Checkpoint
from tfwire.checkpoints.formats import Format, format_by_suffix, recognize
from tfwire.checkpoints.formats.base import Destination
from tfwire.checkpoints.formats.manifests import MANIFEST_SUFFIX, is_manifest, manifest_of
from tfwire.checkpoints.formats.slices import WHOLE, Extents, check_count, tiling
from tfwire.checkpoints.formats.state import note_latest, read_state
from tfwire.checkpoints.numbers import row_major
from tfwire.checkpoints.object_graph import GRAPH_KEY, ObjectGraph
from tfwire.checkpoints.tensors import E8M0, Array, Shape, TensorInfo, Tensors
from tfwire.errors import TfwireError, UsageError, unknown_name
from tfwire.files import Location, PathArg, StorageOptions, locate, refuse_existing, refuse_overlap
from tfwire.protos import dtypes
from tfwire.protos.tensors import to_array, to_strings

# A number of even parts along the first axis, or each part's index, such as `numpy.s_[:10, 5:]`.
type Slicing = int | Sequence[slice | tuple[slice, ...]]
# An output with one of these endings is expected to be of a format that tfwire does not write.
_FOREIGN_SUFFIXES = {".pt", ".pth", ".bin", ".onnx", ".tflite", ".pb", ".npy", ".pkl"}


# NumPy works out the name of a dtype anew each time, which is slow, and most tensors share their shape with others.
@lru_cache(maxsize=1024)
def _describe(shape: Shape, dtype: np.dtype[Any]) -> TensorInfo:
    # TensorFlow's quantised arrays have one field, which is named after the type.
    if len(fields := dtype.names or ()) == 1 and fields[0].startswith("q") and fields[0] in dtypes.BY_NAME:
        return TensorInfo.of(shape, dtypes.BY_NAME[fields[0]])
    return TensorInfo.of(shape, E8M0 if dtype.name == E8M0.name else dtypes.from_numpy(dtype))


def files_of(checkpoints: Iterable[Checkpoint]) -> list[Location]:
    """The files that the checkpoints were opened from. A V2 index stands for its data too."""
    return [file.location for checkpoint in checkpoints for file in checkpoint.reader.found.files]


class Target:
    """Where tensors go and in which format. Everything that can be refused before writing is refused here."""

    def __init__(
        self,
        path: PathArg,
        storage_options: StorageOptions = None,
        *,
        version: int = 2,
        shards: int = 1,
        overwrite: bool = False,
        state_file: bool = False,
    ) -> None:
        location = locate(path, storage_options)
        if location.name.endswith(".safetensors" + MANIFEST_SUFFIX) and shards > 1:
            location = location.parent / location.name.removesuffix(MANIFEST_SUFFIX)
        self.location, self._shards, self._overwrite, self._state_file = location, shards, overwrite, state_file
        self.format = format_by_suffix(location.name) or (Format.V1 if version == 1 else Format.V2)
        self._check_options(version)
        self._check_name(names_folder=isinstance(path, str) and path.endswith(("/", os.sep)))
        self._writer = self.format.traits.writer_module
        if self.format is not Format.V2:
            refuse_existing(location, overwrite)
        if not overwrite and (existing := self._writer.members(location)):
            raise existing[0].exists_already()
        if state_file and (state := recognize.file_at(location.parent / recognize.STATE_FILE)):
            read_state(state)

    def _check_options(self, version: int) -> None:
        if version not in (1, 2):
            raise UsageError(f"the version is 1 or 2, not {version!r}")
        if (version == 1 or self._state_file) and not self.format.is_tensorflow:
            option = "a version" if version == 1 else "a state file"
            raise UsageError(f"{self.location}: {option} is for TensorFlow checkpoints, not for {self.format}")
        if not 1 <= self._shards < recognize.MAX_SHARDS or (self._shards > 1 and not self.format.traits.writes_shards):
            raise UsageError(
                f"cannot write {self._shards} shards: only V2 and safetensors take several, "
                f"and fewer than {recognize.MAX_SHARDS:,}"
            )

    def _check_name(self, names_folder: bool) -> None:
        location, name, suffix = self.location, self.location.name, recognize.suffix_of(self.location.name)
        if not self.format.traits.writer:
            raise UsageError(f"{location}: tfwire does not write {suffix} anew; fill a copy of one with convert --like")
        if suffix in _FOREIGN_SUFFIXES:
            raise UsageError(f"{location}: tfwire does not write {suffix}; use .safetensors, .npz or a plain prefix")
        is_shard = recognize.V1_SHARD.fullmatch(name) or recognize.V2_SHARD.fullmatch(name)
        if (
            suffix in (recognize.INDEX, ".meta")
            or is_shard
            or is_manifest(name)
            or (self._shards > 1 and manifest_of(name))
        ):
            raise UsageError(f"{location}: that names one file of a checkpoint; give only the prefix")
        if names_folder or ((entry := location.find()) and entry.is_dir):
            raise UsageError(f"{location}: is a folder; give a prefix in it, such as {location / 'model'}")

    def refuse_inputs(self, inputs: Iterable[Checkpoint]) -> None:
        files = files_of(inputs)
        for member in [self.location, *self._writer.members(self.location)]:
            refuse_overlap(member, files)

    def obstacles(self, tensors: Tensors) -> dict[str, str]:
        """The tensors that the format cannot hold, each with what it is about them."""
        # Except for strings, the answer is the same for all tensors of one dtype.
        examples = {info.dtype: name for name, info in tensors.info.items()}
        doubtful = {
            dtype for dtype, name in examples.items() if dtype == "string" or self._writer.obstacle(name, tensors)
        }
        names = [name for name, info in tensors.info.items() if info.dtype in doubtful] if doubtful else []
        found = {name: obstacle for name in names if (obstacle := self._writer.obstacle(name, tensors))}
        return found | dict.fromkeys(filterfalse(self._writer.holds_name, tensors.info), "such a name")

    def write(
        self,
        tensors: Tensors,
        slicing: Mapping[str, Sequence[Extents]] | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        destination = Destination(self.location, self._overwrite, self._shards, slicing or {}, metadata or {})
        self._writer.write(destination, tensors)
        if self._state_file:
            note_latest(self.location)


def with_graph(tensors: Tensors, graph: bytes) -> Tensors:
    """The same tensors, with this object graph among them."""

    def read(names: Sequence[str]) -> dict[str, Array]:
        return {**tensors.read([name for name in names if name != GRAPH_KEY]), GRAPH_KEY: np.array(graph, object)}

    return Tensors({**tensors.info, GRAPH_KEY: TensorInfo((), "string", len(graph))}, read)


def _prepare(value: Any) -> tuple[Array, TensorInfo]:
    array = value if type(value) is np.ndarray else to_array(value)
    info = _describe(array.shape, array.dtype)
    if info.dtype[0] == "q":
        return array[info.dtype].astype(info.type.numpy, copy=False), info
    if info.dtype != "string":
        return array, info
    # NumPy's fixed-width strings drop trailing zero bytes.
    array = (array if isinstance(value, np.ndarray) else np.asarray(value, object)).astype(object, copy=False)
    if set(map(type, items := array.reshape(-1).tolist())) != {bytes}:
        array = np.fromiter(items := to_strings(array), object, array.size).reshape(array.shape)
    return array, TensorInfo.of(array.shape, dtypes.STRING, sum(map(len, items)))


def _as_tensors(values: Mapping[str, Any], where: object) -> Tensors:
    if isinstance(values, Checkpoint):
        return Tensors(values.reader.info, values.load)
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
    tensors: Mapping[str, Any],
    *,
    version: int = 2,
    shards: int = 1,
    slices: Mapping[str, Slicing] | None = None,
    overwrite: bool = False,
    state_file: bool = False,
    storage_options: StorageOptions = None,
) -> None:
    """Write arrays as a checkpoint that TensorFlow restores, or as .safetensors or .npz if `prefix` ends so.

    The values may be NumPy arrays or tensors of any framework. `shards` spreads V2 or safetensors over that many
    files. `slices` stores some tensors in parts: for each name, a number of parts along the first axis, or a list of
    indices such as `numpy.s_[:10, 5:]`. With `overwrite`, the prefix holds the old checkpoint or the new one at every
    moment, whatever stops the process. `state_file` notes it as the latest in the folder's `checkpoint` file, where
    `tf.train.CheckpointManager` and `tf.train.latest_checkpoint` look.

        save_checkpoint("out/model", {"dense/kernel": kernel, "global_step": np.int64(100)})
    """
    target = Target(prefix, storage_options, version=version, shards=shards, overwrite=overwrite, state_file=state_file)
    where, prepared = target.location, _as_tensors(tensors, target.location)
    for name, obstacle in target.obstacles(prepared).items():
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
    needs_graph = target.format.is_tensorflow and GRAPH_KEY not in prepared.info
    if needs_graph and (graph := ObjectGraph.from_keys(prepared.info, where)):
        prepared = with_graph(prepared, graph.data)
    target.write(prepared, slicing)
