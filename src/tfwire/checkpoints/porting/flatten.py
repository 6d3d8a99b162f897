"""Warning of a Flatten after a convolution, where the weights load cleanly and the outputs are wrong.

Keras flattens a feature map with its channels last, and torch has them first.
"""

from collections.abc import Iterator, Mapping, Sequence

from tfwire.checkpoints.layers import CONVOLUTIONS, RECURRENT, Architecture

_ADVICE = "Keras flattens with the channels last, so call x.movedim(1, -1) before flattening in torch"
# What these give is flat already, or has its channels last in torch too.
_NOT_FEATURE_MAPS = ("Global", "Flatten", "Dense", "Bidirectional", "MultiHeadAttention", *RECURRENT)


def _suspects(architecture: Architecture) -> Iterator[str]:
    after_convolution, previous = not architecture.is_ordered, ""
    for layer in architecture.layers:
        is_one_pixel = bool(layer.input_shape) and set((layer.input_shape or ())[1:-1]) <= {1}
        is_flat = is_one_pixel or (architecture.is_ordered and previous.startswith(_NOT_FEATURE_MAPS))
        keeps_order = is_flat or layer.settings.get("data_format") == "channels_first"
        if layer.keras_class in ("Flatten", "Reshape") and after_convolution and not keeps_order:
            yield f"{layer.keras_class} {layer.name!r}"
        after_convolution |= layer.keras_class in CONVOLUTIONS
        previous = layer.keras_class or ""


def flatten_warnings(architecture: Architecture, channels: Sequence[int], widths: Mapping[str, int]) -> list[str]:
    """`channels` has the number of outputs of each convolution, and `widths` the inputs of each dense layer."""
    if not channels:
        return []
    found = [f"{suspect} comes after a convolution: {_ADVICE}" for suspect in _suspects(architecture)]
    if found or architecture.is_ordered:
        return found
    # Without a list of layers, a Flatten shows only in a dense layer that is several times as wide as a convolution.
    wide = [name for name, width in widths.items() if any(width > count and not width % count for count in channels)]
    return [f"if {name!r} comes after a Flatten of a convolution's output: {_ADVICE}" for name in wide[:1]]
