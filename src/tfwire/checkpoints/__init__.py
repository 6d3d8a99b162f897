"""TensorFlow checkpoints, and the formats that their weights move to.

    locate, kinds               from the path that a user has to the files of one checkpoint
    checkpoint                  the mapping that `open_checkpoint` returns, over a `source`
    v1, v2, frozen, safetensors, npz    one format each; `ranges` and `fetch` read their bytes
    save, publish               writing aside, then taking the old checkpoint's place
    object_graph, roles         what the tensors of a checkpoint are for
    convert, average, diff, summary, verify    one command each

Each name is imported on first use, so that `locate` loads no heavy library.
"""

from importlib import import_module

_EXPORTS = {
    "checkpoint": "Checkpoint open_checkpoint list_variables load_variable",
    "source": "TensorInfo",
    "save": "save_checkpoint",
    "convert": "convert_checkpoint",
    "average": "average_checkpoints",
    "diff": "diff_checkpoints",
    "summary": "summarize",
    "verify": "verify_checkpoint",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
