"""What a checkpoint holds, as plain data."""

import warnings
from typing import Any, get_args

from tfwire.checkpoints.checkpoint import open_checkpoint
from tfwire.checkpoints.numbers import statistics
from tfwire.checkpoints.roles import Role, assign_roles
from tfwire.checkpoints.saved_model import signatures
from tfwire.errors import AccessError, DamagedFileError, LimitError, TfwireError, TfwireWarning
from tfwire.files import PathArg, StorageOptions


def _totals(tensors: list[dict[str, Any]]) -> dict[str, int]:
    elements, nbytes = (sum(tensor[field] for tensor in tensors) for field in ("elements", "nbytes"))
    return {"tensors": len(tensors), "elements": elements, "nbytes": nbytes}


def summarize_checkpoint(
    path: PathArg, *, stats: bool = False, storage_options: StorageOptions = None
) -> dict[str, Any]:
    """Each tensor's name, dtype, shape, size and role, totals by role, and the signatures of a SavedModel.

    No weights are read, unless `stats` asks for each tensor's `min`, `max` and `mean`
    over its finite values and its counts of `nan` and `inf`. Strings and empty tensors have None for `stats`.
    """
    checkpoint = open_checkpoint(path, storage_options=storage_options)
    info, problems = checkpoint.reader.info, checkpoint.reader.shard_problems()
    try:
        roles, readable = checkpoint.roles, checkpoint.readable_names
    except AccessError:
        raise
    except TfwireError as error:
        problems.append(f"{error}; so roles go by names alone")
        roles, readable = assign_roles(info, None), {}
    model_signatures = []
    try:
        model_signatures = signatures(checkpoint.saved_model) if checkpoint.saved_model else []
    except (DamagedFileError, LimitError) as error:
        problems.append(str(error))
    for problem in problems:
        warnings.warn(problem, TfwireWarning, stacklevel=2)
    tensors: list[dict[str, Any]] = [
        {
            "name": name,
            "readable_name": readable.get(name, name),
            "dtype": tensor.dtype,
            "shape": list(tensor.shape),
            "elements": tensor.size,
            "nbytes": tensor.nbytes,
            "role": roles[name],
        }
        for name, tensor in info.items()
    ]
    if stats:
        for row, (_, array) in zip(tensors, checkpoint.stream(), strict=True):
            row["stats"] = statistics(array)
    totals = {role: _totals([row for row in tensors if row["role"] == role]) for role in get_args(Role.__value__)}
    return {
        "kind": "checkpoint",
        "path": str(checkpoint.location),
        "format": str(checkpoint.format),
        "title": "TensorFlow SavedModel" if checkpoint.saved_model else checkpoint.format.traits.title,
        "signatures": model_signatures,
        "tensors": tensors,
        "totals": {**totals, "all": _totals(tensors)},
    }
