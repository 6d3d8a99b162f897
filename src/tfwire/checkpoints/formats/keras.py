"""Keras's files. Each keeps its weights as HDF5 data sets, whose paths are the tensors' names.

    .keras          a zip of config.json and model.weights.h5, which Keras can also save as a folder
    .weights.h5     LAYER/vars/N, where LAYER is a path of attribute and class names
    .weights.json   a manifest of several .weights.h5 files
    legacy .h5      [model_weights/]LAYER/WEIGHT by name, with the configuration in an attribute

The configuration is only ever parsed as JSON, so no code in it runs.
"""

import io
import json
import zipfile
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from fastcrc import crc32

from tfwire.checkpoints.formats import Found, hdf5, zips
from tfwire.checkpoints.formats.base import UnsupportedError, located, parsing
from tfwire.checkpoints.formats.fetch import DataFile, require_unchanged
from tfwire.checkpoints.formats.manifests import is_manifest, read_manifest
from tfwire.checkpoints.formats.ranges import RangeReader, TensorPart
from tfwire.checkpoints.formats.recognize import ZIP_MAGIC, file_at, head_of
from tfwire.checkpoints.tensors import Array
from tfwire.errors import DamagedFileError, LimitError, TfwireError
from tfwire.files import Entry
from tfwire.files.workers import ordered_map

WEIGHTS_MEMBER, CONFIG_MEMBER = "model.weights.h5", "config.json"
MAX_CONFIG_SIZE = 256 << 20
# Keras does not compress its archives. Where another program has, the weights are inflated into memory.
MAX_INFLATED_SIZE = 4 << 30
_ATTRIBUTES = ("name", "model_config", "keras_version", "layer_names", "layer_names0")


class WeightsFile:
    """One HDF5 file, which stands by itself or is a member of a .keras archive."""

    def __init__(self, file: Entry) -> None:
        self.file, self.start, self.size = file, 0, file.size
        self.member: zipfile.ZipInfo | None = None
        self.archive_members: list[zipfile.ZipInfo] = []
        self.open = hdf5.opener(file.location, 0, file.size)
        with parsing(file):
            if head_of(file, len(ZIP_MAGIC)) == ZIP_MAGIC:
                self._enter_archive()
            self.contents = hdf5.read_contents(self.open, self.size, _ATTRIBUTES)

    def _enter_archive(self) -> None:
        self.archive_members, _ = zips.directory(self.file)
        if not (member := self.member_named(WEIGHTS_MEMBER)):
            raise UnsupportedError(f"it is a zip without {WEIGHTS_MEMBER}, so not a Keras archive that tfwire reads")
        self.member, self.size = member, member.file_size
        if member.compress_type:
            content = zips.read_member(self.file, member, MAX_INFLATED_SIZE).tobytes()
            self.open = lambda: io.BytesIO(content)
            return
        with zips.unzipping():
            self.start, _ = zips.member_start(self.file, member)
        self.open = hdf5.opener(self.file.location, self.start, self.size)

    def member_named(self, name: str) -> zipfile.ZipInfo | None:
        return next((member for member in self.archive_members if member.filename == name), None)

    def offset_of(self, name: str) -> int | None:
        """Where a tensor's values lie in the file, if they lie there as they are."""
        offset = self.contents.data_sets[name].offset
        return None if offset is None or (self.member and self.member.compress_type) else self.start + offset

    @cached_property
    def is_intact(self) -> bool:
        """An archive has one checksum for all its weights, so this reads all of them."""
        if not self.member or self.member.compress_type:
            return True
        location, end, crc = self.file.location, self.start + self.size, 0
        # A local step stays in the cache until it is summed. Remote ones are fetched ahead.
        step, workers = (512 << 10, 1) if location.is_local else (2 << 20, location.concurrency)
        with location.open() as reader:
            starts = range(self.start, end, step)
            for data in ordered_map(lambda start: reader.read(start, min(step, end - start)), starts, workers):
                crc = crc32.iso_hdlc(data, crc)
        return crc == self.member.CRC


class KerasReader(RangeReader):
    def __init__(self, found: Found, mmap: bool) -> None:
        super().__init__(found, mmap)
        self.shards = [WeightsFile(file) for file in found.files if not is_manifest(file.location.name)]
        self.files = [DataFile(shard.file.location, shard.file) for shard in self.shards]
        self.has_checksums = any(shard.member for shard in self.shards)
        # The attributes of each group. In a set of shards a group can recur, and has its attributes in only one.
        self.groups: dict[str, dict[str, str]] = {}
        self.shard_of: dict[str, int] = {}
        for index, shard in enumerate(self.shards):
            for path, attributes in shard.contents.groups.items():
                self.groups.setdefault(path, {}).update(attributes)
            for name in shard.contents.data_sets:
                if self.shard_of.setdefault(name, index) != index:
                    raise DamagedFileError(f"{shard.file.location}: tensor {name!r} is in another shard too")
        self.info = {name: self.shards[i].contents.data_sets[name].info for name, i in sorted(self.shard_of.items())}
        self.is_legacy = bool(self.groups.get("", {}).keys() - {"name"}) or "model_weights" in self.groups
        if not self.is_legacy and not any(path.rpartition("/")[2] == "vars" for path in self.groups):
            raise UnsupportedError(f"{found.location}: holds HDF5 data, but no weights that Keras saved")
        if len(self.shards) < len(found.files):
            self._check_manifest(found.files[-1])
        self._bytes_asked = 0

    def _check_manifest(self, manifest: Entry) -> None:
        for group in (group for groups in read_manifest(manifest).values() for group in groups):
            if group.strip("/") not in self.groups:
                raise DamagedFileError(f"{manifest.location}: lists {group!r}, which is in none of its shards")

    def _config_text(self) -> str | bytes:
        location, first = self.found.location, self.shards[0]
        if member := first.member_named(CONFIG_MEMBER):
            return bytes(zips.read_member(first.file, member, MAX_CONFIG_SIZE))
        in_folder = location.name in (WEIGHTS_MEMBER, "model.weights.json") and file_at(location.parent / CONFIG_MEMBER)
        if in_folder and in_folder.size <= MAX_CONFIG_SIZE:
            return in_folder.location.read()
        return self.groups[""].get("model_config", "")

    @cached_property
    def config(self) -> Any:
        """The model's configuration, or None for a file of weights alone."""
        try:
            return json.loads(self._config_text() or "null")
        except TfwireError as error:
            raise located(error, f"{self.found.location}: {CONFIG_MEMBER}") from None
        except (ValueError, RecursionError) as error:
            raise DamagedFileError(f"{self.found.location}: its configuration is not valid JSON: {error}") from None

    def read(self, names: Sequence[str]) -> dict[str, Array]:
        self._bytes_asked += sum(self.info[name].nbytes for name in names)
        for shard in self.shards:
            # A few tensors from a remote archive are not worth fetching all of it.
            if (shard.file.location.is_local or 4 * self._bytes_asked >= shard.size) and not shard.is_intact:
                require_unchanged(shard.file)
                raise DamagedFileError(f"{shard.file.location}: {WEIGHTS_MEMBER} fails its checksum")
        arrays = super().read([name for name in names if self.parts(name)])
        for index, shard in enumerate(self.shards):
            rest = {name: self.info[name] for name in names if name not in arrays and self.shard_of[name] == index}
            if rest:
                try:
                    with parsing(shard.file):
                        arrays |= hdf5.read_data_sets(shard.open, rest)
                finally:
                    require_unchanged(shard.file)
        return arrays

    def parts(self, name: str) -> Sequence[TensorPart]:
        shard, info = self.shard_of[name], self.info[name]
        offset = self.shards[shard].offset_of(name)
        return () if offset is None else (TensorPart(shard, offset, info.nbytes, name, info.shape, None, info),)

    def decode(self, part: TensorPart, data: memoryview, crc: int | None) -> Array:
        return np.ndarray(part.shape, part.detail.type.numpy, data)

    def file_problems(self) -> list[str]:
        problems = []
        for shard in self.shards:
            if not shard.is_intact:
                problems.append(f"{shard.file.location}: {WEIGHTS_MEMBER} fails its checksum")
            for member in shard.archive_members:
                try:
                    if member is not shard.member:
                        zips.read_member(shard.file, member, MAX_INFLATED_SIZE)
                except (DamagedFileError, LimitError) as error:
                    problems.append(f"{shard.file.location}: {member.filename}: {error}")
        return problems
