"""Filling a copy of a Keras file, checkpoint or SavedModel, the template, with the weights of another checkpoint."""

from __future__ import annotations

import shutil
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from tfwire.checkpoints.checkpoint import Checkpoint
from tfwire.checkpoints.formats import Format
from tfwire.checkpoints.formats.recognize import SAVED_MODEL_FILES, variables_of
from tfwire.checkpoints.object_graph import GRAPH_KEY
from tfwire.checkpoints.ops.editing import Conversion, ConvertOptions, cast_tensor, dropped_by, renamed
from tfwire.checkpoints.ops.pairing import namings, pair_tensors
from tfwire.checkpoints.porting.layouts import BATCH_COUNTER
from tfwire.checkpoints.porting.links import Link, copied
from tfwire.checkpoints.porting.plan import plan_port, portable_keys, refusal
from tfwire.checkpoints.save import Target, files_of
from tfwire.checkpoints.saved_model import is_variables_prefix
from tfwire.checkpoints.tensors import Array, Tensors
from tfwire.errors import TfwireWarning, UsageError
from tfwire.files import Entry, Location, PathArg, StorageOptions, locate, output_folder, refuse_overlap
from tfwire.files.output import refuse_nesting
from tfwire.units import first_few

if TYPE_CHECKING:
    from tfwire.checkpoints.formats.keras import KerasReader

# This file identifies a SavedModel's content, so a filled copy must not have it. TensorFlow then computes it anew.
_FINGERPRINT = "fingerprint.pb"
_SAVED_MODEL_PARTS = (
    *SAVED_MODEL_FILES,
    _FINGERPRINT,
    "keras_metadata.pb",
    "variables",
    "assets",
    "assets.extra",
    "debug",
)


def target_for(path: PathArg, storage_options: StorageOptions, options: ConvertOptions) -> Target:
    return Target(
        path,
        storage_options,
        version=options.get("version", 2),
        shards=options.get("shards", 1),
        overwrite=options.get("overwrite", False),
        state_file=options.get("state_file", False),
    )


class _Filling:
    """Matches the input's tensors with the template's, and refuses whatever does not match."""

    def __init__(self, source: Checkpoint, template: Checkpoint, options: ConvertOptions) -> None:
        self._source, self._template = source, template
        self.dropped = dropped_by(source, options)
        kept = {
            key: name for key, name in source.readable_names.items() if key not in self.dropped and key != GRAPH_KEY
        }
        self._names = renamed(kept, options.get("rename"), source.location)
        # Each links keys of the template, as its weights, with keys of the input, as its parameters.
        self.links: list[Link] = []
        self._problems: list[str] = []
        self._link_by_name()
        weights, _ = portable_keys(template)
        if not self._filled().issuperset(weights):
            self._link_by_torch_name(weights, options)
        self._account_for_the_rest(weights)

    def _filled(self) -> set[str]:
        return {key for link in self.links for key in link.weights}

    def _link_by_name(self) -> None:
        source, template = self._source, self._template
        unrenamed = [key for key, name in self._names.items() if name == source.readable_names[key]]
        pairs = pair_tensors(namings(template, template), [self._names, *namings(source, unrenamed)])
        fitting = {key for key, other in pairs.items() if template.info[key][:2] == source.info[other][:2]}
        # A part of one optimizer's state is of no use to another.
        takes_state = all(key in fitting for key, role in template.roles.items() if role == "optimizer")
        for key, other in pairs.items():
            role = template.roles[key]
            if role == "model" or (key in fitting and (takes_state or role == "bookkeeping")):
                self.links.append(copied(key, other, template.info[key].shape))
            else:
                self.dropped[other] = "does not fit the template's"

    def _link_by_torch_name(self, weights: list[str], options: ConvertOptions) -> None:
        port = plan_port(self._template, weights, options.get("layers"))
        filled, used = self._filled(), {key for link in self.links for key in link.parameters}
        keys = {name: key for key, name in self._names.items() if key not in used}
        # For an input that is no state dict, torch's names would only confuse the list of problems.
        if not keys.keys() & port.info.keys() and not any(name.endswith(".weight") for name in keys):
            return
        self._problems += port.problems
        for link in (link for link in port.links if filled.isdisjoint(link.weights)):
            given = {keys[name]: shape for name, shape in link.parameters.items() if name in keys}
            if link.weights:
                lacking = (name for name in link.parameters if name not in keys)
                self._problems += [f"missing: {name} {list(link.parameters[name])}" for name in lacking]
            # A link with missing parameters is kept too, so that its weights are not reported a second time.
            if link.weights or given:
                self.links.append(link._replace(parameters=given))

    def _misfit(self, link: Link, key: str) -> str | None:
        given = self._source.info[key]
        if given.shape != link.parameters[key]:
            needed = list(link.parameters[key])
            return f"wrong shape: {self._names[key]} is {list(given.shape)}, and the template needs {needed}"
        if not link.weights:
            if not self._names[key].endswith(BATCH_COUNTER) and np.any(self._source[key] != link.constant):
                return (
                    f"left over: {self._names[key]} is not all {link.constant}, and the template has no weight for it"
                )
            return None
        wanted = self._template.info[link.weights[0]]
        if given.dtype != wanted.dtype and not (given.type.is_float and wanted.type.is_float):
            return f"wrong dtype: {self._names[key]} is {given.dtype}, and the template needs {wanted.dtype}"
        return None

    def _account_for_the_rest(self, weights: list[str]) -> None:
        source, template, problems = self._source, self._template, self._problems
        filled, used = self._filled(), {key for link in self.links for key in link.parameters}
        problems += filter(None, (self._misfit(link, key) for link in self.links for key in link.parameters))
        problems += [
            f"missing: {template.readable_names[key]} {list(template.info[key].shape)}"
            for key in weights
            if key not in filled
        ]
        for key in (key for key in self._names if key not in used and key not in self.dropped):
            if source.roles[key] == "model":
                problems.append(f"left over: {self._names[key]} {list(source.info[key].shape)}")
            else:
                self.dropped[key] = "not in the template"
        if problems:
            raise refusal(
                f"{source.location}: does not fit {template.location}; see --rename, --drop and --layer:", problems
            )
        self.unfilled = [key for key in template if key not in filled and key != GRAPH_KEY]
        if stale := [template.readable_names[key] for key in self.unfilled if template.roles[key] == "model"]:
            message = f"{template.location}: {first_few(stale, 3)} keep the template's values, as the input has none"
            warnings.warn(message, TfwireWarning, stacklevel=2)

    def tensors(self) -> Tensors:
        """All tensors of the template, with their new values."""
        source, template = self._source, self._template
        by_key = {key: link for link in self.links for key in link.weights}

        def read(keys: Sequence[str]) -> dict[str, Array]:
            needed = {id(by_key[key]): by_key[key] for key in keys if key in by_key}.values()
            arrays = template.load(key for key in keys if key not in by_key)
            given = source.load(key for link in needed for key in link.parameters)
            for link in needed:
                for key, array in zip(link.weights, link.to_keras(*map(given.pop, link.parameters)), strict=True):
                    dtype = template.info[key].type
                    if dtype.is_float and array.dtype != dtype.numpy:
                        array = cast_tensor(
                            np.asarray(array, order="C"), dtype, next(iter(link.parameters)), source.location
                        )
                    arrays[key] = array
            return arrays

        return Tensors(template.reader.info, read)


def _write_saved_model(graph: Entry, location: Location, tensors: Tensors, options: ConvertOptions) -> None:
    folder = graph.location.parent
    parts = {file.location.below(folder): file.location for file in folder.walk()}
    copies = {name: file for name, file in parts.items() if name.split("/")[0] not in ("variables", _FINGERPRINT)}

    def is_ours(name: str) -> bool:
        return name.split("/")[0] in _SAVED_MODEL_PARTS or name in copies

    with output_folder(location, options.get("overwrite", False), is_ours) as partial:
        for name, file in copies.items():
            (partial / name).parent.makedirs()
            with location.guard(), file.stream() as reader, (partial / name).stream("wb") as writer:
                shutil.copyfileobj(reader, writer)
        Target(variables_of(partial / graph.location.name), shards=options.get("shards", 1)).write(tensors)


def _writer(
    template: Checkpoint,
    inputs: list[Checkpoint],
    path: PathArg,
    storage_options: StorageOptions,
    options: ConvertOptions,
) -> Callable[[Tensors], None]:
    """The function that writes the filled copy. All that can be refused about the output is refused here."""
    location, overwrite = locate(path, storage_options), options.get("overwrite", False)
    is_whole_model = template.saved_model and not is_variables_prefix(location)
    if template.format is Format.FROZEN:
        raise UsageError(f"{template.location}: has constants and no variables, so it cannot be filled")
    if (template.format is Format.KERAS or is_whole_model) and (
        options.get("version", 2) != 2 or options.get("state_file")
    ):
        raise UsageError(f"{template.location}: --v1 and --state-file are for checkpoints, which this is not")
    if template.format is Format.KERAS:
        from tfwire.checkpoints.formats.keras_writer import KerasCopy

        return KerasCopy(cast("KerasReader", template.reader), location, overwrite, files_of(inputs)).write
    if is_whole_model and (graph := template.saved_model):
        refuse_overlap(location, files_of(inputs))
        refuse_nesting(location, [graph.location.parent])
        return lambda tensors: _write_saved_model(graph, location, tensors, options)
    target = target_for(path, storage_options, {**options, "version": 1} if template.format is Format.V1 else options)
    target.refuse_inputs(inputs)
    if target.format is not template.format and not (target.format.is_tensorflow and template.format.is_tensorflow):
        raise UsageError(
            f"{location}: names {target.format.traits.title}, but the template is {template.format.traits.title}"
        )
    return lambda tensors: target.write(tensors, metadata=template.reader.metadata)


def fill_template(
    source: Checkpoint,
    template: Checkpoint,
    inputs: Sequence[Checkpoint],
    path: PathArg,
    storage_options: StorageOptions,
    options: ConvertOptions,
) -> Conversion:
    write = _writer(template, [*inputs, template], path, storage_options, options)
    filling = _Filling(source, template, options)
    if not (dry_run := options.get("dry_run", False)):
        write(filling.tensors())
    names = {key: link.weights[0] for link in filling.links if link.weights for key in link.parameters}
    location, info = locate(path, storage_options), dict(template.info)
    return Conversion(str(location), template.format, names, info, filling.dropped, dry_run, unfilled=filling.unfilled)
