"""Keras's `padding` as torch's, which can only be the same on both sides of an axis."""

from collections.abc import Sequence
from typing import Any

from tfwire.checkpoints.layers import Layer
from tfwire.checkpoints.tensors import Shape


def per_axis(layer: Layer, setting: str, rank: int, default: int = 1) -> Shape:
    value = layer.settings.get(setting) or default
    return (value,) * rank if isinstance(value, int) else tuple(value)


def _spans(layer: Layer, size: Sequence[int]) -> list[int]:
    """How far the kernel reaches along each axis."""
    dilations = per_axis(layer, "dilation_rate", len(size))
    return [dilation * (length - 1) + 1 for length, dilation in zip(size, dilations, strict=True)]


def convolution_padding(layer: Layer, size: Sequence[int]) -> tuple[dict[str, Any], list[str]]:
    """The arguments for torch's constructor, and what is left for the caller to do."""
    mode, spans, strides = layer.settings.get("padding"), _spans(layer, size), per_axis(layer, "strides", len(size))
    if mode == "causal":
        return {}, [f"pad its input with F.pad(x, ({spans[0] - 1}, 0))"]
    if mode != "same":
        return {}, []
    if max(strides) == 1:
        return {"padding": "same"}, []
    shape = layer.input_shape or (None,) * (len(size) + 2)
    lengths = shape[2:] if layer.settings.get("data_format") == "channels_first" else shape[1:-1]
    totals = [max(span - ((n or 0) % step or step), 0) for span, step, n in zip(spans, strides, lengths, strict=True)]
    sizes = f"an input of size {lengths}" if all(lengths) else "input sizes that the stride divides"
    if not any(total % 2 for total in totals):
        notes = [f"the padding holds for {sizes}"] if max(spans) > 1 else []
        return {"padding": tuple(total // 2 for total in totals)}, notes
    sides = tuple(side for total in reversed(totals) for side in (total // 2, total - total // 2))
    return {}, [f"pad its input with F.pad(x, {sides}), which holds for {sizes}"]


def transposed_padding(layer: Layer, size: Sequence[int]) -> tuple[dict[str, Any], list[str]]:
    """Torch's `padding` crops both ends of the full output, and its `output_padding` lengthens the far end."""
    is_same, extras = layer.settings.get("padding") == "same", layer.settings.get("output_padding")
    crops, surpluses = [], []
    for axis, (span, stride) in enumerate(zip(_spans(layer, size), per_axis(layer, "strides", len(size)), strict=True)):
        # How much longer than Keras's output the full one is.
        if extras is None:
            excess = span - stride if is_same else min(span - stride, 0)
        else:
            excess = 2 * (span // 2) * is_same - per_axis(layer, "output_padding", len(size), 0)[axis]
        crops.append(max(excess, 0) // 2)
        surpluses.append(excess - 2 * crops[-1])
    arguments = {"padding": tuple(crops), "output_padding": tuple(max(-surplus, 0) for surplus in surpluses)}
    cuts = ", ".join(":-1" if surplus > 0 else ":" for surplus in surpluses)
    return arguments, [f"crop its output with y[..., {cuts}]"] if max(surpluses) > 0 else []
