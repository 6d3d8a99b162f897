"""Writing a copy of a Keras file with other values. All bytes but those of the values stay as they are."""

import json
from collections.abc import Iterable
from typing import IO

from tfwire.checkpoints.formats import zips
from tfwire.checkpoints.formats.fetch import require_unchanged
from tfwire.checkpoints.formats.keras import MAX_INFLATED_SIZE, KerasReader, WeightsFile
from tfwire.checkpoints.formats.manifests import KERAS_MANIFEST_SUFFIX, read_manifest
from tfwire.checkpoints.formats.publish import Publisher
from tfwire.checkpoints.formats.recognize import file_at
from tfwire.checkpoints.tensors import Tensors
from tfwire.errors import TfwireError, UsageError
from tfwire.files import Location, output_file, refuse_existing, refuse_overlap
from tfwire.protos.tensors import to_raw
from tfwire.units import first_few

_COPY_STEP = 4 << 20


def _sharded_members(manifest: Location) -> list[Location]:
    if not (file := file_at(manifest)):
        return []
    return [manifest, *(shard for name in read_manifest(file) if (shard := manifest.parent / name).exists())]


def _write_hdf5(output: IO[bytes], shard: WeightsFile, tensors: Tensors) -> None:
    offsets = {name: offset for name, (_, offset) in shard.contents.data_sets.items() if offset is not None}
    with shard.open() as template:

        def copy_to(end: int) -> None:
            for start in range(template.tell(), end, _COPY_STEP):
                output.write(template.read(min(_COPY_STEP, end - start)))

        for name, array in tensors.stream(sorted(offsets, key=offsets.__getitem__)):
            copy_to(offsets[name])
            output.write(to_raw(array).data)
            template.seek(offsets[name] + array.nbytes)
        copy_to(shard.size)


def _write_file(output: IO[bytes], shard: WeightsFile, tensors: Tensors) -> None:
    if shard.member:
        with zips.ZipWriter(output) as archive:
            for member in shard.archive_members:
                with archive.open(member.filename) as stream:
                    if member is shard.member:
                        _write_hdf5(stream, shard, tensors)
                    else:
                        stream.write(zips.read_member(shard.file, member, MAX_INFLATED_SIZE))
    else:
        _write_hdf5(output, shard, tensors)
    require_unchanged(shard.file)


class KerasCopy:
    """Everything that can be refused about the copy is refused on construction."""

    def __init__(self, template: KerasReader, location: Location, overwrite: bool, inputs: Iterable[Location]) -> None:
        self._template, self._location, self._overwrite = template, location, overwrite
        self._is_sharded = len(template.shards) < len(template.found.files)
        # Keras goes by the suffix when it loads a file.
        if self._is_sharded:
            suffixes: tuple[str, ...] = (KERAS_MANIFEST_SUFFIX,)
        else:
            suffixes = (
                (".keras",)
                if template.shards[0].member
                else (".h5", ".hdf5")
                if template.is_legacy
                else (".weights.h5",)
            )
        if not location.name.endswith(suffixes):
            raise UsageError(f"{location}: a copy of {template.found.location} must end in {suffixes[0]}")
        stem = location.name.removesuffix(KERAS_MANIFEST_SUFFIX)
        self._shard_names = {
            shard.file.location.name: f"{stem}_{index:05d}.weights.h5" for index, shard in enumerate(template.shards)
        }
        outputs, inputs = [location], list(inputs)
        if self._is_sharded:
            outputs += [*_sharded_members(location), *(location.parent / name for name in self._shard_names.values())]
        for output in outputs:
            refuse_overlap(output, inputs)
            refuse_existing(output, overwrite)
        data_sets = [item for shard in template.shards for item in shard.contents.data_sets.items()]
        if packed := [name for name, (info, offset) in data_sets if offset is None and info.size]:
            raise TfwireError(
                f"{template.found.location}: cannot replace {first_few(packed, 3)}, which it stores compressed, in "
                "chunks or as strings; save the template again with Keras"
            )

    def write(self, tensors: Tensors) -> None:
        if not self._is_sharded:
            with output_file(self._location, self._overwrite) as file:
                _write_file(file, self._template.shards[0], tensors)
            return
        manifest, new = json.loads(self._template.found.location.read()), self._shard_names
        for group, files in manifest["weight_map"].items():
            manifest["weight_map"][group] = new[files] if isinstance(files, str) else [new[name] for name in files]
        with Publisher(self._location, self._overwrite, _sharded_members) as publisher:
            for shard in self._template.shards:
                with publisher.new_file() as file:
                    _write_file(file, shard, tensors)
            with publisher.new_file() as file:
                file.write(json.dumps(manifest, indent=4).encode())
            publisher.publish([*(self._location.parent / name for name in new.values()), self._location])
