"""The columns of each kind. Old and tensor encodings of a kind come out alike."""

import io
import wave
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from tfwire.arrays import arrow
from tfwire.errors import TfwireError
from tfwire.events.decode import histograms, images
from tfwire.events.decode.batch import Batch
from tfwire.events.decode.layouts import MAX_REPEATS
from tfwire.events.decode.parsing import Content, Row, parse_values
from tfwire.events.kinds import Kind
from tfwire.events.plugins import PR_CURVE_ROWS, WAV_CONTENT_TYPE
from tfwire.protos import Summary, dtypes
from tfwire.protos.tensors import known_shape, to_numpy, to_shape

_INT, _FLOAT, _TEXT, _BYTES = pa.int64(), pa.float64(), pa.string(), pa.large_binary()
_FLOATS = pa.list_(_FLOAT)


def _wav_details(data: bytes) -> Row:
    try:
        with wave.open(io.BytesIO(data)) as clip:
            return clip.getframerate(), clip.getnchannels(), clip.getnframes()
    except wave.Error, EOFError, RuntimeError:
        return None, None, None


def _audio(value: Summary.Value) -> Iterator[Row]:
    if value.HasField("audio"):
        clip = value.audio
        yield (
            0,
            clip.sample_rate,
            clip.num_channels,
            clip.length_frames,
            clip.content_type,
            "",
            clip.encoded_audio_string,
        )
        return
    for index, (data, label) in enumerate(to_numpy(value.tensor).tolist()):
        yield index, *_wav_details(data), WAV_CONTENT_TYPE, label.decode(errors="backslashreplace"), data


def _text(value: Summary.Value) -> Iterator[Row]:
    array = to_numpy(value.tensor)
    cells = [cell.decode(errors="backslashreplace") for cell in array.flat]
    width = array.shape[1] if array.ndim == 2 and cells else 1
    lines = [" | ".join(cells[start : start + width]) for start in range(0, len(cells), width)]
    yield "\n".join(lines), array.shape, None if len(cells) == 1 else cells


def _pr_curve(value: Summary.Value) -> Iterator[Row]:
    rows = to_numpy(value.tensor).astype(np.float64)
    yield np.arange(rows.shape[1]) / max(rows.shape[1] - 1, 1), *rows


def _numbers(value: Summary.Value) -> Any:
    try:
        elements = np.prod(known_shape(value.tensor.tensor_shape), dtype=np.float64)
        array = to_numpy(value.tensor) if elements <= value.ByteSize() + MAX_REPEATS else None
    except TfwireError:  # The message itself is still in the row.
        return None
    return None if array is None or array.dtype.kind in "Oc" else array.reshape(-1).astype(np.float64)


def _tensor(value: Summary.Value) -> Iterator[Row]:
    plugin = value.metadata.plugin_data
    if not value.HasField("tensor"):
        yield plugin.plugin_name, plugin.content, None, None, None, value.obsolete_old_style_histogram or None
        return
    dtype, shape = dtypes.BY_NUMBER.get(value.tensor.dtype), to_shape(value.tensor.tensor_shape)
    sizes = shape and [-1 if size is None else size for size in shape]
    yield (
        plugin.plugin_name,
        plugin.content,
        dtype and dtype.name,
        sizes,
        _numbers(value),
        value.tensor.SerializeToString(),
    )


def _by_rows(parse: Callable[[Summary.Value], Iterator[Row]], fields: dict[str, pa.DataType]) -> Content:
    def columns(chosen: Batch) -> tuple[Batch, list[pa.Array]]:
        batch, parsed = parse_values(chosen, parse)
        return batch, list(map(arrow.from_python, zip(*parsed, strict=True), fields.values(), strict=False))

    return Content(columns, fields)


CONTENTS = {
    Kind.HISTOGRAMS: histograms.CONTENT,
    Kind.IMAGES: images.CONTENT,
    Kind.AUDIO: _by_rows(
        _audio,
        {"index": _INT, "sample_rate": _FLOAT, "channels": _INT, "frames": _INT}
        | {"content_type": _TEXT, "label": _TEXT, "data": _BYTES},
    ),
    Kind.TEXT: _by_rows(_text, {"text": _TEXT, "shape": pa.list_(_INT), "cells": pa.list_(_TEXT)}),
    Kind.PR_CURVES: _by_rows(_pr_curve, dict.fromkeys(["thresholds", *PR_CURVE_ROWS], _FLOATS)),
    Kind.TENSORS: _by_rows(
        _tensor,
        {"plugin": _TEXT, "plugin_content": _BYTES, "dtype": _TEXT, "shape": pa.list_(_INT)}
        | {"values": _FLOATS, "tensor": _BYTES},
    ),
}
