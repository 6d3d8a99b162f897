"""Arrow columns as the text of CSV cells and JSON values, a column at a time."""

import base64
import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from tfwire.arrays import arrow

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_NEEDS_QUOTES = re.compile('[",\r\n]')


def _as_text(column: pa.Array) -> pa.Array:
    return arrow.cast(column, pa.large_string())


def literal(text: str) -> pa.Scalar:
    return _as_text(arrow.strings([text]))[0]


def join(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    columns = [literal(part) if isinstance(part, str) else part for part in parts]
    return arrow.call("binary_join_element_wise", *columns, literal(separator))


def csv_text(text: str) -> str:
    """A cell that a spreadsheet shows as text, never as a formula."""
    if text.startswith(_FORMULA_STARTS):
        text = "'" + text
    # Spreadsheets in many locales also split at a semicolon or a tab, which would start a new cell.
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) or ";" in text or "\t" in text else text


def json_text(text: str) -> str:
    return json.dumps(text)


def _texts(column: pa.Array, escape: Callable[[str], str]) -> pa.Array:
    """Escape each distinct text once. Bytes become base64."""
    if not pa.types.is_dictionary(column.type):
        column = arrow.encode(column)
    elif len(column.dictionary) > len(column):
        column = arrow.encode(arrow.decode(column))
    texts = [
        base64.b64encode(item).decode() if isinstance(item, bytes) else item for item in column.dictionary.to_pylist()
    ]
    return arrow.take(_as_text(arrow.strings(list(map(escape, texts)))), column.indices)


def _floats(column: pa.Array, special: Callable[[float], str]) -> pa.Array:
    texts, values = _as_text(column), arrow.to_numpy(column)
    valid = arrow.is_valid(column) if column.null_count else True
    # Arrow writes 2.0 as 2, and a reader that samples the first rows would then expect integers.
    with np.errstate(invalid="ignore"):
        whole = (values == np.rint(values)) & (np.abs(values) < 1e10) & valid
    if whole.any():
        texts = join(texts, arrow.take(_as_text(arrow.strings(["", ".0"])), whole.view(np.int8)))
    if not np.isfinite(values).all():
        for value, chosen in ((np.nan, np.isnan(values)), (np.inf, values == np.inf), (-np.inf, values == -np.inf)):
            texts = arrow.call("if_else", arrow.from_numpy(chosen & valid), literal(special(value)), texts)
    return texts


def _is_text(type_: pa.DataType) -> bool:
    return pa.types.is_dictionary(type_) or type_ in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _is_list(type_: pa.DataType) -> bool:
    return bool(pa.types.is_list(type_) or pa.types.is_large_list(type_))


def _or_else(texts: pa.Array, null: str) -> Any:
    return arrow.call("coalesce", texts, literal(null)) if texts.null_count else texts


def json_values(column: pa.Array) -> pa.Array:
    """Strict JSON: NaN and the infinities are the strings that protobuf's JSON uses."""
    if _is_text(column.type):
        texts = _texts(column, json_text)
    elif pa.types.is_floating(column.type):
        texts = _floats(column, lambda value: f'"{json.dumps(value)}"')
    elif _is_list(column.type):
        sizes = arrow.call("list_value_length", column)
        valid = arrow.is_valid(sizes)
        items = arrow.lists(json_values(arrow.call("list_flatten", column)), arrow.to_numpy(sizes) * valid, valid)
        texts = join("[", arrow.call("binary_join", items, literal(",")), "]")
    else:
        texts = _as_text(column)
    return _or_else(texts, "null")


def csv_cells(column: pa.Array) -> pa.Array:
    """Numbers stay numbers, a list is its JSON, and null is an empty cell."""
    if _is_text(column.type):
        texts = _texts(column, csv_text)
    elif pa.types.is_floating(column.type):
        texts = _floats(column, repr)
    elif _is_list(column.type):
        quoted = join('"', arrow.replace(json_values(column), '"', '""'), '"')
        texts = arrow.call("if_else", arrow.call("is_valid", column), quoted, literal(""))
    else:
        texts = _as_text(column)
    return _or_else(texts, "")
