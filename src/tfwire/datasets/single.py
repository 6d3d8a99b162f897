"""One record as Python values. For a single message, the protobuf runtime is many times quicker than arrays."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.datasets.fit import tensor_elements
from tfwire.datasets.types import ENCODING, Shape, kind_of, shape_of
from tfwire.protos import SequenceExample


def _dtype(element: pa.DataType) -> np.dtype[Any]:
    return arrow.numpy_dtype(element) if kind_of(element) in ("int64", "float") else np.dtype(object)


def _converter(field: pa.Field, shape: Shape) -> Callable[[Any], Any]:
    """From a Feature message to its value, or None."""
    element = shape_of(field.type)[1]
    kind, dtype, sizes = kind_of(element), _dtype(element), [-1 if size is None else size for size in shape]
    encoded, is_text = ENCODING in (field.metadata or ()), element in (pa.string(), pa.large_string())
    wanted = "bytes_list" if encoded else f"{kind}_list"
    values_of = attrgetter(f"{wanted}.value")

    def convert(feature: Any) -> Any:
        if (found := feature.WhichOneof("kind")) != wanted:
            if found:
                raise ValueError(found)
            return None
        values = values_of(feature)
        if encoded:
            return tensor_elements(values[:], field).reshape(sizes)[()]
        if kind == "bytes":
            values = [value.decode() for value in values] if is_text else values[:]
        elif shape or dtype == np.uint64:
            # Going by way of int64 keeps the bits of a uint64.
            return np.array(values, np.int64 if kind == "int64" else dtype).astype(dtype, copy=False).reshape(sizes)[()]
        if shape:
            return np.array(values, object).reshape(sizes)
        if len(values) != 1:
            raise ValueError(len(values))
        return values[0] if kind == "bytes" else dtype.type(values[0])

    return convert


def _steps_converter(field: pa.Field) -> Callable[[Any], Any]:
    """From a FeatureList message to its steps: stacked if they are of one shape and all present, or else as a list."""
    (_, *shape), element = shape_of(field.type)
    convert_step = _converter(field, tuple(shape))

    def convert(feature_list: Any) -> Any:
        steps = list(map(convert_step, feature_list.feature))
        if None in shape or any(step is None for step in steps):
            return steps
        return np.array(steps, _dtype(element)).reshape(len(steps), *shape)

    return convert


class RowReader:
    """For records that fit the schema. One that does not raises an error that says little."""

    def __init__(self, schema: pa.Schema, columns: dict[tuple[str, bool], str]) -> None:
        """`columns` is as `Source.stored_as` gives it."""
        self._empty, self._required = dict.fromkeys(schema.names), [one.name for one in schema if not one.nullable]
        self._context, self._lists = [], []
        for (name, has_steps), column in columns.items():
            shape = shape_of((field := schema.field(column)).type)[0]
            if not has_steps:
                self._context.append((name, column, _converter(field, shape)))
            elif shape:
                self._lists.append((name, column, _steps_converter(field)))

    def __call__(self, message: memoryview) -> dict[str, Any]:
        example, row = SequenceExample.FromString(message), self._empty.copy()  # type: ignore[arg-type]
        context, lists = example.context.feature, example.feature_lists.feature_list
        for name, column, convert in self._context:
            # A missing name gives an empty Feature, which is quicker than asking first.
            row[column] = convert(context[name])
        for name, column, convert in self._lists if lists else ():
            if name in lists:
                row[column] = convert(lists[name])
        for column in self._required:
            if row[column] is None:
                raise ValueError(column)
        return row
