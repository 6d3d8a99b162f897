"""Copying a checkpoint into another format, with tensors dropped, renamed, ported or cast on the way."""

import shlex
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Unpack

from tfwire.checkpoints.checkpoint import Checkpoint, open_checkpoint
from tfwire.checkpoints.formats import Format
from tfwire.checkpoints.object_graph import GRAPH_KEY, GRAPH_METADATA, KEYS_METADATA, VARIABLE_SUFFIX, ObjectGraph
from tfwire.checkpoints.ops.editing import Conversion as Conversion
from tfwire.checkpoints.ops.editing import ConvertOptions, check_options, dropped_by, edited, renamed
from tfwire.checkpoints.ops.fill import fill_template, target_for
from tfwire.checkpoints.porting.plan import TorchLayer, plan_port, portable_keys, refusal
from tfwire.checkpoints.save import Target, with_graph
from tfwire.checkpoints.saved_model import is_variables_prefix, saved_model_of
from tfwire.checkpoints.tensors import Tensors
from tfwire.errors import AccessError, DamagedFileError, TfwireError, TfwireWarning, UsageError
from tfwire.files import Location, PathArg, StorageOptions
from tfwire.names import NameFilter
from tfwire.units import first_few, plural

_BY_TEMPLATE = "fill a checkpoint of the same model with --like, or pass --readable-names for a name-based checkpoint"


def _refuse_obstacles(target: Target, tensors: Tensors, names: Mapping[str, str]) -> None:
    """Name the tensors that the format cannot hold, and the flags that deal with them."""
    keys = {name: key for key, name in names.items()}
    obstacles = {keys.get(name, name): found for name, found in target.obstacles(tensors).items()}
    if not obstacles:
        return
    listed = first_few([f"{key!r} ({obstacle})" for key, obstacle in obstacles.items()], 8)
    flags = " ".join(f"--drop {shlex.quote(key)}" for key in list(obstacles)[:8])
    remedy = f"leave {'them' if len(obstacles) > 1 else 'it'} out with {flags}"
    if any("float" in obstacle for obstacle in obstacles.values()):
        remedy = f"convert floats with --cast float32, or {remedy}"
    raise TfwireError(f"{target.location}: {target.format} cannot hold {listed}; {remedy}")


def _refuse_unloadable(checkpoint: Checkpoint, location: Location, tensors: Tensors) -> None:
    """A SavedModel's program restores each variable by a fixed key, with a fixed dtype and shape."""
    if not is_variables_prefix(location):
        return
    is_replacing = saved_model_of(location) and (location + ".index").find()
    model = open_checkpoint(location) if is_replacing else checkpoint
    if is_replacing or is_variables_prefix(checkpoint.location):
        misfits = [key for key, info in model.info.items() if tensors.info.get(key, ())[:2] != info[:2]]
        if misfits:
            raise TfwireError(
                f"{location}: TensorFlow could not load the SavedModel, as saved_model.pb restores every variable by "
                f"its key and dtype, and {first_few(misfits, 3)} would be missing or changed; "
                "export the model again, or write to a prefix that is not variables/variables"
            )


def _graph_for_tensorflow(checkpoint: Checkpoint, options: ConvertOptions) -> ObjectGraph | None:
    """TensorFlow 2 restores nothing without an object graph, and says nothing either."""
    where = checkpoint.location
    if graph := checkpoint.object_graph:
        return graph
    if options.get("readable_names"):
        return ObjectGraph.from_keys(checkpoint, where)
    if checkpoint.format is Format.KERAS:
        raise TfwireError(f"{where}: has no object graph, without which TensorFlow restores nothing; {_BY_TEMPLATE}")
    if GRAPH_METADATA in checkpoint.reader.metadata:
        raise TfwireError(f"{where}: had no room for the object graph that TensorFlow needs; {_BY_TEMPLATE}")
    return ObjectGraph.from_keys(checkpoint, where)


class _Output(NamedTuple):
    # The new name for each key of the input.
    names: dict[str, str]
    tensors: Tensors
    metadata: Mapping[str, str] = {}
    layers: Sequence[TorchLayer] = ()


def _copied(checkpoint: Checkpoint, names: dict[str, str], options: ConvertOptions) -> Tensors:
    return edited(Tensors(checkpoint.reader.info, checkpoint.load), names, options.get("cast"), checkpoint.location)


def _for_tensorflow(checkpoint: Checkpoint, keys: list[str], keeps_graph: bool, options: ConvertOptions) -> _Output:
    """A TensorFlow checkpoint, whose object graph follows the edits."""
    where = checkpoint.location
    graph = _graph_for_tensorflow(checkpoint, options) if keeps_graph else None
    shown = checkpoint.readable_names if options.get("readable_names") else graph.keys if graph else {}
    names = renamed({key: shown.get(key, key) for key in keys}, options.get("rename"), where)
    if not graph:
        if not keeps_graph and any(name.endswith(VARIABLE_SUFFIX) for name in names.values()):
            raise TfwireError(
                f"{where}: without its object graph TensorFlow would restore nothing; "
                "keep the graph, or add --readable-names for a name-based checkpoint"
            )
        return _Output(names, _copied(checkpoint, names, options))
    names = {key: graph.restorable(key, name) for key, name in names.items()}
    if GRAPH_KEY in names.values():
        raise TfwireError(f"{where}: no tensor can be named {GRAPH_KEY!r}, which is the object graph's name")
    tensors = with_graph(_copied(checkpoint, names, options), graph.edited(names))
    return _Output(names | ({GRAPH_KEY: GRAPH_KEY} if GRAPH_KEY in checkpoint else {}), tensors)


def _for_export(checkpoint: Checkpoint, keys: list[str], keeps_graph: bool, options: ConvertOptions) -> _Output:
    """Safetensors or npz, with the object graph in the metadata for the way back."""
    shown = {} if options.get("readable_names") is False else checkpoint.readable_names
    names = renamed({key: shown.get(key, key) for key in keys}, options.get("rename"), checkpoint.location)
    metadata = dict(checkpoint.reader.metadata)
    if not keeps_graph:
        metadata = {name: text for name, text in metadata.items() if name not in (GRAPH_METADATA, KEYS_METADATA)}
    elif checkpoint.object_graph:
        metadata |= checkpoint.object_graph.as_metadata(names)
    return _Output(names, _copied(checkpoint, names, options), metadata)


def _for_torch(checkpoint: Checkpoint, keys: list[str], options: ConvertOptions) -> _Output:
    where, port = checkpoint.location, plan_port(checkpoint, keys, options.get("layers"))
    if port.problems:
        raise refusal(f"{where}: cannot port {plural(len(port.problems), 'layer')} to torch:", port.problems)
    for message in port.warnings:
        warnings.warn(f"{where}: {message}", TfwireWarning, stacklevel=2)
    new_names = renamed({name: name for name in port.info}, options.get("rename"), where)
    names = {key: new_names[next(iter(link.parameters))] for link in port.links for key in link.weights}
    tensors = edited(port.state_dict(checkpoint), new_names, options.get("cast"), where)
    # Transformers refuses a safetensors file whose metadata names another framework.
    return _Output(names, tensors, {"format": "pt"}, port.layers)


def _write_converted(checkpoint: Checkpoint, target: Target, options: ConvertOptions) -> Conversion:
    """Plan the output, refusing what cannot be done, and then write one batch of tensors at a time."""
    where, dropped, dry_run = checkpoint.location, dropped_by(checkpoint, options), options.get("dry_run", False)
    keeps_graph = GRAPH_KEY not in dropped
    if options.get("to"):
        if target.format.is_tensorflow:
            raise UsageError(f"{target.location}: a state dict is written as .safetensors or .npz")
        dropped = portable_keys(checkpoint)[1] | dropped
    if not target.format.is_tensorflow:
        dropped.setdefault(GRAPH_KEY, "moved to the metadata")
    keys = [key for key in checkpoint if key not in dropped and key != GRAPH_KEY]
    if checkpoint and not keys:
        raise TfwireError(f"{where}: no tensor is left to write")
    if options.get("readable_names") and checkpoint.format is not Format.KERAS and not checkpoint.object_graph:
        warnings.warn(f"{where}: has no object graph, so its names stay as they are", TfwireWarning, stacklevel=2)
    if options.get("to"):
        output = _for_torch(checkpoint, keys, options)
    elif target.format.is_tensorflow:
        output = _for_tensorflow(checkpoint, keys, keeps_graph, options)
        _refuse_unloadable(checkpoint, target.location, output.tensors)
    else:
        output = _for_export(checkpoint, keys, keeps_graph, options)
    _refuse_obstacles(target, output.tensors, output.names)
    if not dry_run:
        target.write(output.tensors, metadata=output.metadata)
    dropped, info = {key: dropped[key] for key in checkpoint if key in dropped}, dict(output.tensors.info)
    return Conversion(str(target.location), target.format, output.names, info, dropped, dry_run, list(output.layers))


def _do_without_a_damaged_graph(checkpoint: Checkpoint, options: ConvertOptions) -> None:
    """Names and roles come from the object graph. A user who drops it can still save the tensors that are whole."""
    try:
        _ = checkpoint.object_graph
    except AccessError:
        raise
    except TfwireError as error:
        if not NameFilter(options.get("drop") or ())(GRAPH_KEY):
            raise DamagedFileError(f"{error}; to go on without the object graph, add --drop {GRAPH_KEY}") from None
        checkpoint.object_graph = None


def write_output(
    checkpoint: Checkpoint,
    inputs: Sequence[Checkpoint],
    path: PathArg,
    storage_options: StorageOptions,
    options: ConvertOptions,
) -> Conversion:
    """Write a checkpoint as the options say. `inputs` are those that it was made from, which are never replaced."""
    _do_without_a_damaged_graph(checkpoint, options)
    if (like := options.get("like")) is not None:
        template = open_checkpoint(like, storage_options=storage_options)
        return fill_template(checkpoint, template, inputs, path, storage_options, options)
    target = target_for(path, storage_options, options)
    target.refuse_inputs(inputs)
    return _write_converted(checkpoint, target, options)


def convert_checkpoint(
    source: PathArg, target: PathArg, *, storage_options: StorageOptions = None, **options: Unpack[ConvertOptions]
) -> Conversion:
    """Write `source` to `target`: .safetensors or .npz by its suffix, and otherwise a TensorFlow checkpoint.

    The options apply in this order:

    keep, drop       names or globs of tensors, as keys or as readable names
    drop_optimizer   leave out optimizer state, but never a weight
    readable_names   name tensors after their layers and variables; the default for .safetensors and .npz
    to="torch"       write a state dict; `layers` maps globs to Keras classes where the file does not say them
    rename           a function, or a mapping from old names to new in which each * carries over
    cast             a float type for all floats
    like             a Keras file, checkpoint or SavedModel: `target` is a copy of it with the weights of `source`

    `version`, `shards`, `state_file` and `overwrite` are as in `save_checkpoint`, and `dry_run` only plans. An object
    graph follows the edits, so that TensorFlow still restores the result.

        convert_checkpoint("training/", "model.safetensors", drop_optimizer=True, cast="bfloat16")
        convert_checkpoint("model.keras", "model.safetensors", to="torch")
    """
    check_options(options, "convert_checkpoint")
    checkpoint = open_checkpoint(source, storage_options=storage_options)
    return write_output(checkpoint, [checkpoint], target, storage_options, options)
