"""Arrow types as a shape and a type of element, and the schemas that users give."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from tfwire.datasets.decode import Feature
from tfwire.datasets.keys import Kind
from tfwire.errors import UsageError

# None stands for a size that varies.
type Shape = tuple[int | None, ...]
type SchemaArg = pa.Schema | Mapping[str, Any] | None
ELEMENTS: dict[Kind | None, pa.DataType] = {
    "bytes": pa.large_binary(),
    "float": pa.float32(),
    "int64": pa.int64(),
    None: pa.null(),
}
# Keys of a field's metadata: that it is a feature list; that it is stored as the bytes of tensors; its label names.
STEPS, ENCODING, LABELS = b"steps", b"encoding", b"labels"


def is_list(type_: pa.DataType) -> bool:
    return isinstance(type_, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def shape_of(type_: pa.DataType) -> tuple[Shape, pa.DataType]:
    shape = []
    while is_list(type_):
        shape.append(getattr(type_, "list_size", None))
        type_ = type_.value_type
    return tuple(shape), type_


def type_of(shape: Sequence[int | None], element: pa.DataType) -> pa.DataType:
    for size in reversed(shape):
        element = pa.list_(element, -1 if size is None else size)
    return element


def kind_of(element: pa.DataType) -> Kind | None:
    """The kind of list that holds such elements, if one can."""
    if pa.types.is_integer(element) or element == pa.bool_():
        return "int64"
    if pa.types.is_floating(element):
        return "float"
    texts = (pa.binary(), pa.large_binary(), pa.string(), pa.large_string())
    return "bytes" if element in texts or pa.types.is_fixed_size_binary(element) else None


def list_type(feature: Feature) -> pa.DataType:
    """The type that holds whatever a feature may be, which `decode_examples` gives it."""
    return type_of((None,) * (1 + feature.has_steps), ELEMENTS[feature.kind])


def type_name(type_: pa.DataType) -> str:
    """Such as "float32[?, 3]"."""
    shape, element = shape_of(type_)
    names = {"halffloat": "float16", "float": "float32", "double": "float64", "large_binary": "bytes"}
    sizes = ", ".join("?" if size is None else str(size) for size in shape)
    return names.get(str(element), str(element)) + (f"[{sizes}]" if shape else "")


def _field(name: str, given: Any) -> pa.Field:
    if isinstance(given, pa.Field):
        return given.with_name(name)
    element, shape = given if isinstance(given, tuple) and len(given) == 2 else (given, ())
    try:
        if isinstance(element, str):
            element = pa.large_binary() if element == "bytes" else pa.type_for_alias(element)
        elif not isinstance(element, pa.DataType):
            element = pa.from_numpy_dtype(element)
        return pa.field(name, type_of([shape] if isinstance(shape, int) else shape, element))
    except TypeError, ValueError, NotImplementedError:
        raise UsageError(
            f"schema: {given!r} for {name!r} is not an Arrow type, a name such as 'int64', 'string' or 'bytes', "
            "or a pair such as ('float32', [None, 3])"
        ) from None


def to_schema(given: pa.Schema | Mapping[str, Any]) -> pa.Schema:
    schema = given if isinstance(given, pa.Schema) else pa.schema([_field(*item) for item in given.items()])
    for field in schema:
        shape, element = shape_of(field.type)
        if not kind_of(element) and element != pa.null():
            raise UsageError(f"schema: {field.name!r} is {field.type}, but features hold only numbers, bytes and text")
        if 0 in shape:
            raise UsageError(f"schema: {field.name!r} has a fixed size of 0; use None for a size that may be 0")
    return schema
