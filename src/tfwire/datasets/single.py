"""One record as Python values. For a single message, the protobuf runtime is many times quicker than arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from tfwire.datasets.fit import tensor_elements
from tfwire.datasets.source import STEPS_PREFIX
from tfwire.datasets.types import ENCODING, Shape, kind_of, shape_of
from tfwire.protos import SequenceExample


def _converter(field: pa.Field, shape: Shape) -> Callable[[Any], Any]:
    """From a Feature message to its value, or None."""
    element = shape_of(field.type)[1]
    kind, sizes = kind_of(element), [-1 if size is None else size for size in shape]
    encoded, is_text = ENCODING in (field.metadata or ()), element in (pa.string(), pa.large_string())
    wanted = "bytes_list" if encoded else f"{kind}_list"
    dtype = np.dtype(element.to_pandas_dtype() if kind in ("int64", "float") else object)
    # Going by way of int64 keeps the bits of a uint64.
    stored = np.int64 if kind == "int64" else dtype

    def convert(feature: Any) -> Any:
        if (found := feature.WhichOneof("kind")) != wanted:
            if found:
                raise ValueError(found)
            return None
        values = getattr(feature, wanted).value[:]
        if is_text:
            values = [value.decode() for value in values]
        if encoded:
            return tensor_elements(values, field).reshape(sizes)[()]
        if shape:
            return np.array(values, stored).astype(dtype, copy=False).reshape(sizes)
        (value,) = values
        return value if kind == "bytes" else dtype.type(value % 2**64 if dtype == np.uint64 else value)

    return convert


class RowReader:
    """For records that fit the schema. One that does not raises an error that says little."""

    def __init__(self, schema: pa.Schema) -> None:
        self._fields = []
        for field in schema:
            shape = shape_of(field.type)[0]
            # Steps of one shape are stacked, and others stay a list.
            stacked = None not in shape[1:]
            converters = _converter(field, shape), _converter(field, shape[1:])
            # A feature list with the name of a context feature has a column of its own.
            steps_name = None if STEPS_PREFIX + field.name in schema.names else field.name.removeprefix(STEPS_PREFIX)
            self._fields.append((field.name, steps_name, field.nullable, stacked, *converters))

    def __call__(self, message: memoryview) -> dict[str, Any]:
        example = SequenceExample.FromString(message)  # type: ignore[arg-type]
        context, lists, row = example.context.feature, example.feature_lists.feature_list, {}
        for name, steps_name, nullable, stacked, convert, convert_step in self._fields:
            value = None
            if name in context:
                value = convert(context[name])
            elif steps_name is not None and steps_name in lists:
                value = list(map(convert_step, lists[steps_name].feature))
                if stacked and all(isinstance(step, np.generic | np.ndarray) for step in value):
                    value = np.array(value)
            if value is None and not nullable:
                raise ValueError(name)
            row[name] = value
        return row
