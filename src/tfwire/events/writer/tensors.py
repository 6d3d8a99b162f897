"""Plain tensors, precision-recall curves and meshes."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfwire.events import plugins
from tfwire.events.writer.arrays import to_reals
from tfwire.events.writer.values import plugin_value, to_tag, warn
from tfwire.protos import Summary
from tfwire.protos.tensorboard import MeshPluginData, PrCurvePluginData
from tfwire.protos.tensors import to_array, to_tensor_proto

# torch has this limit too. It is kept so that curves from both writers have the same thresholds.
MAX_THRESHOLDS = 127
# This stands in for a zero denominator.
_LEAST_COUNT = 1e-7


def tensor_value(tag: str, tensor: Any) -> Summary.Value:
    return plugin_value(tag, "tensor", to_tensor_proto(to_array(tensor)))


def _within_unit(values: NDArray[Any]) -> bool:
    return bool(values.min(initial=0) >= 0 and values.max(initial=0) <= 1)


def pr_curve_value(tag: str, labels: Any, predictions: Any, thresholds: int, weights: Any) -> Summary.Value:
    truth, scores = to_reals(labels), to_reals(predictions)
    if truth.squeeze().shape != scores.squeeze().shape:
        raise ValueError(f"labels of shape {truth.shape} do not match predictions of shape {scores.shape}")
    if not _within_unit(truth):
        raise ValueError("labels must be 0 or 1, or lie between")
    if thresholds < 1:
        raise ValueError(f"num_thresholds must be at least 1, not {thresholds}")
    if not _within_unit(scores):
        if np.isnan(scores).any():
            raise ValueError("predictions hold NaN")
        warn(tag, "predictions outside [0, 1] are clipped; pass probabilities, not logits")
        scores = scores.clip(0, 1)
    thresholds = min(thresholds, MAX_THRESHOLDS)
    bins = (scores * (thresholds - 1)).astype(np.intp).ravel()
    positive = truth.astype(np.float64)
    scale = 1.0 if weights is None else to_reals(weights)
    if np.size(scale) == truth.size:
        scale = np.reshape(scale, truth.shape)
    # An example counts as predicted at every threshold up to its score.
    true, false = (
        np.bincount(bins, (share * scale).ravel(), thresholds)[::-1].cumsum()[::-1]
        for share in (positive, 1 - positive)
    )
    precision, recall = true / np.maximum(true + false, _LEAST_COUNT), true / max(true[0], _LEAST_COUNT)
    return raw_pr_curve_value(tag, [true, false, false[0] - false, true[0] - true, precision, recall])


def raw_pr_curve_value(tag: str, rows: Sequence[Any]) -> Summary.Value:
    """`rows` are in the order of `plugins.PR_CURVE_ROWS`."""
    arrays = [to_reals(row) for row in rows]
    shapes = {array.shape for array in arrays}
    if len(shapes) != 1 or arrays[0].ndim != 1 or not arrays[0].size:
        raise ValueError(f"each row must hold one number per threshold, but their shapes are {sorted(shapes)}")
    content = PrCurvePluginData(num_thresholds=len(arrays[0]))
    return plugin_value(tag, plugins.PR_CURVES, to_tensor_proto(np.array(arrays, np.float32)), content)


def mesh_values(
    tag: str, vertices: Any, colors: Any, faces: Any, config: Mapping[str, Any] | None
) -> list[Summary.Value]:
    optional = {MeshPluginData.FACE: faces, MeshPluginData.COLOR: colors}
    parts = {MeshPluginData.VERTEX: vertices} | {kind: part for kind, part in optional.items() if part is not None}
    components, json_config = sum(1 << kind for kind in parts), json.dumps(config or {}, sort_keys=True)
    values = []
    for kind, part in parts.items():
        name, array = MeshPluginData.ContentType.Name(kind), to_reals(part)
        if kind == MeshPluginData.COLOR and array.shape[2:] == (4,):
            # TensorBoard reads three numbers for each vertex, so an alpha channel would scramble the colours.
            array = array[..., :3]
        if array.ndim != 3 or array.shape[2] != 3:
            raise ValueError(f"the {name.lower()} array must have shape [batch, count, 3], not {list(array.shape)}")
        content = MeshPluginData(
            name=tag, content_type=kind, json_config=json_config, shape=array.shape, components=components
        )
        values.append(plugin_value(f"{to_tag(tag)}_{name}", plugins.MESH, to_tensor_proto(array, "float32"), content))
    return values
