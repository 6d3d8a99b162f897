"""The class of one layer: as the user names it, as the file states it, or the only one that its weights can be."""

import ast
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tfwire.checkpoints.layers import RECURRENT, Layer, class_by_default_name, weight_names
from tfwire.checkpoints.porting.layouts import KERAS_LAYOUTS, LAYOUTS, Shapes, UnportableError, WrongClassError, lay_out
from tfwire.errors import UsageError
from tfwire.units import first_few

# A weight with one of these names may need another layout, so it is never just copied for want of a class.
_STOCK_WEIGHTS = ("kernel", "bias", "gamma", "beta", "embeddings", "moving_mean", "moving_variance")


class NamedClass(NamedTuple):
    """What the user says about some layers."""

    keras_class: str
    settings: Mapping[str, Any]

    @classmethod
    def parse(cls, text: str) -> NamedClass:
        """Such as `Conv2D` or `Conv2D(strides=2, padding="same")`."""
        with suppress(SyntaxError, ValueError):
            match ast.parse(text.strip() + "()" * ("(" not in text), mode="eval").body:
                case ast.Call(ast.Name(name), [], keywords) if name in (*LAYOUTS, "Bidirectional"):
                    return cls(name, {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords})
        raise UsageError(f"{text!r} is not CLASS or CLASS(setting=value, ...) with a class among {', '.join(LAYOUTS)}")


def stated_layer(lineage: Sequence[Layer], named: NamedClass | None) -> Layer:
    """The layer that holds a weight, with the settings of the wrappers around it and those that the user gave."""
    *outer, layer = lineage or [Layer("")]
    keras_class, settings = layer.keras_class, dict(layer.settings)
    while outer and (wrapper := outer.pop()).keras_class in ("RNN", "Bidirectional"):
        settings = {**wrapper.settings, **settings}
    if keras_class and keras_class.removesuffix("Cell") in RECURRENT:
        keras_class = keras_class.removesuffix("Cell")
    if named:
        keras_class, settings = named.keras_class, {**settings, **named.settings}
    return layer._replace(keras_class=keras_class, settings=settings)


def names_for(keras_class: str, layer: Layer, weights: Sequence[str]) -> list[str]:
    """The names of a layer's weights. Where the file has only numbers, a class gives the names."""
    holder = f"{keras_class}Cell" if keras_class in RECURRENT else keras_class
    names = weight_names(holder, layer.settings, len(weights))
    is_numbered = names and set(weights) == set(map(str, range(len(weights))))
    return [names[int(weight)] for weight in weights] if names and is_numbered else list(weights)


def described(shapes: Shapes) -> str:
    return first_few([f"{weight} {list(shape)}" for weight, shape in shapes.items()], 8)


def _fitting(layer: Layer, shapes: Shapes) -> list[str]:
    """The classes that can have such weights. Of those that give the same torch module, only the first."""
    by_constructor: dict[str, str] = {}
    for keras_class in KERAS_LAYOUTS:
        named = dict(zip(names_for(keras_class, layer, list(shapes)), shapes.values(), strict=True))
        try:
            by_constructor.setdefault(lay_out(keras_class, named, layer).constructor, keras_class)
        except UnportableError:
            by_constructor[keras_class] = keras_class
        except WrongClassError:
            continue
    return list(by_constructor.values())


def possible_classes(path: str, layer: Layer, shapes: Shapes, follows_keras: bool) -> list[str]:
    """The classes that a layer may have, which all have the same layout. Raises where that is open.

    Only in a file that `follows_keras` is a name such as `kernel` known to mean what it does in Keras.
    """
    if layer.keras_class in LAYOUTS:
        return [layer.keras_class]
    fitting = _fitting(layer, shapes)
    if layer.keras_class == "Bidirectional" and len(fitting) == 1:
        return fitting
    if follows_keras and not any(map(str.isdigit, shapes)):
        if not any(weight.endswith(_STOCK_WEIGHTS) for weight in shapes):
            return ["Parameter"]
        if layer.keras_class is None:
            by_name = class_by_default_name(path.rpartition("/")[2])
            if by_name and by_name in fitting:
                return [by_name]
            if len(fitting) == 1 or fitting == ["LayerNormalization", "GroupNormalization"]:
                return fitting
    cause = "the file does not say its class"
    if layer.keras_class:
        cause = f"tfwire has no layout for its class {layer.keras_class}"
    flags = " or ".join(f"--layer {shlex.quote(f'{path}={name}')}" for name in fitting or ["Parameter"])
    raise UnportableError(f"{cause}; its weights ({described(shapes)}) would fit {flags}")
