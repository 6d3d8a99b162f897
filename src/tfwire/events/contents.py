"""The rows that one value of each kind gives. Old and tensor encodings of a kind come out alike."""

from __future__ import annotations

import io
import wave
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfwire.errors import TfwireError
from tfwire.events.kinds import Kind
from tfwire.events.layouts import MAX_REPEATS
from tfwire.events.plugins import PR_CURVE_ROWS, WAV_CONTENT_TYPE
from tfwire.protos import HistogramProto, Summary, dtypes
from tfwire.protos.tensors import known_shape, to_numpy, to_shape

Row = tuple[Any, ...]
_INT, _FLOAT, _TEXT, _BYTES = pa.int64(), pa.float64(), pa.string(), pa.large_binary()
_FLOATS = pa.list_(_FLOAT)
OTHER_CONTENT_TYPE = "application/octet-stream"
_IMAGE_TYPES = {b"\x89PNG": "image/png", b"\xff\xd8": "image/jpeg", b"GIF8": "image/gif", b"BM": "image/bmp"}


def _legacy_buckets(histogram: HistogramProto) -> tuple[Any, Any]:
    """As TensorBoard shows them: without empty buckets at the ends, and with min and max as the outer edges."""
    limits, counts = np.array(histogram.bucket_limit, np.float64), np.array(histogram.bucket, np.float64)
    if len(limits) != len(counts):
        raise TfwireError(f"it has {len(limits)} limits for {len(counts)} buckets")
    filled = counts.nonzero()[0]
    if not len(filled):
        return [], []
    first, stop = filled[0], filled[-1] + 1
    edges = np.empty(stop - first + 1)
    edges[1:] = limits[first:stop]
    edges[0] = min(histogram.min, edges[1])
    if histogram.max >= edges[-2]:
        edges[-1] = histogram.max
    return edges, counts[first:stop]


def _histogram(value: Summary.Value) -> Iterator[Row]:
    if value.HasField("histo"):
        stored = value.histo
        yield *_legacy_buckets(stored), stored.min, stored.max, stored.num, stored.sum, stored.sum_squares
        return
    buckets = to_numpy(value.tensor).astype(np.float64, copy=False)
    lefts, rights, counts = buckets.T
    if lefts[1:].tobytes() == rights[:-1].tobytes() or np.allclose(lefts[1:], rights[:-1], atol=0, equal_nan=True):
        edges = np.concatenate([lefts, rights[-1:]])
    else:
        # The gaps between the buckets become empty buckets.
        edges, counts = buckets[:, :2].reshape(-1), np.insert(counts, np.arange(1, len(counts)), 0)
    yield edges, counts, None, None, counts.sum(), None, None


def _image_type(data: bytes) -> str:
    return next((name for magic, name in _IMAGE_TYPES.items() if data.startswith(magic)), OTHER_CONTENT_TYPE)


def _images(value: Summary.Value) -> Iterator[Row]:
    width: int | None
    height: int | None
    if value.HasField("image"):
        width, height, images = value.image.width, value.image.height, [value.image.encoded_image_string]
    else:
        images = to_numpy(value.tensor).tolist()
        width, height = (int(size) if size.isdigit() and len(size) < 10 else None for size in images[:2])
        del images[:2]
    for index, data in enumerate(images):
        yield index, width, height, _image_type(data), data


def _wav_details(data: bytes) -> Row:
    try:
        with wave.open(io.BytesIO(data)) as clip:
            return clip.getframerate(), clip.getnchannels(), clip.getnframes()
    except (wave.Error, EOFError, RuntimeError):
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


class Content(NamedTuple):
    rows: Callable[[Summary.Value], Iterator[Row]]
    fields: dict[str, pa.DataType]


CONTENTS = {
    Kind.HISTOGRAMS: Content(
        _histogram,
        {"edges": _FLOATS, "counts": _FLOATS, **dict.fromkeys(["min", "max", "count", "sum", "sum_squares"], _FLOAT)},
    ),
    Kind.IMAGES: Content(
        _images, {"index": _INT, "width": _INT, "height": _INT, "content_type": _TEXT, "data": _BYTES}
    ),
    Kind.AUDIO: Content(
        _audio,
        {"index": _INT, "sample_rate": _FLOAT, "channels": _INT, "frames": _INT}
        | {"content_type": _TEXT, "label": _TEXT, "data": _BYTES},
    ),
    Kind.TEXT: Content(_text, {"text": _TEXT, "shape": pa.list_(_INT), "cells": pa.list_(_TEXT)}),
    Kind.PR_CURVES: Content(_pr_curve, dict.fromkeys(["thresholds", *PR_CURVE_ROWS], _FLOATS)),
    Kind.TENSORS: Content(
        _tensor,
        {"plugin": _TEXT, "plugin_content": _BYTES, "dtype": _TEXT, "shape": pa.list_(_INT)}
        | {"values": _FLOATS, "tensor": _BYTES},
    ),
}
