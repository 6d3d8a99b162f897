"""Read, write and explain the protobuf files of a training run, without TensorFlow.

    events/       TensorBoard logs: read_scalars and its siblings, SummaryWriter
    checkpoints/  open_checkpoint, save_checkpoint
    memory/       read_memory
    protos/       TensorFlow's messages, to_numpy, to_tensor_proto

Each name is imported on first use, so that `import tfwire` loads no heavy library.
"""

from importlib import import_module

_EXPORTS = {
    "errors": "TfwireError DamagedFileError LimitError TfwireWarning DamageWarning",
    "protos.tensors": "to_numpy to_tensor_proto to_shape to_shape_proto",
    "events.runs": "list_runs",
    "events.raw": "read_events",
    "events.scalars": "read_scalars scan_scalars",
    "checkpoints": "open_checkpoint save_checkpoint list_variables load_variable",
    "memory": "read_memory",
    "events.writer": "SummaryWriter",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'tfwire' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"tfwire.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
