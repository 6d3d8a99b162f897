"""Images of both encodings as columns."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfwire.arrays import arrow
from tfwire.arrays.grouping import places_within
from tfwire.events.decode.batch import Batch
from tfwire.events.decode.keys import TENSOR
from tfwire.events.decode.layouts import CONTENT as TENSOR_CONTENT
from tfwire.events.decode.parsing import Content, scan_in_usual_form
from tfwire.protos import Summary, TensorProto
from tfwire.wire.scan import Fields, key_of
from tfwire.wire.spans import Spans

_IMAGE, _STRINGS = key_of(Summary.Value, "image"), key_of(TensorProto, "string_val")
_WIDTH, _HEIGHT, _DATA = (key_of(Summary.Image, name) for name in ("width", "height", "encoded_image_string"))
_TYPES = {b"\x89PNG": "image/png", b"\xff\xd8": "image/jpeg", b"GIF8": "image/gif", b"BM": "image/bmp"}
# The width and the height come before the images in a tensor.
_FIRST_IMAGE = 2


def _is_usual(values: Fields, elements: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which values are old-style images, or tensors that list every one of their strings."""
    tensors = values.child(TENSOR)
    listed = np.bincount(tensors.every(_STRINGS)[0], minlength=values.count) == elements
    usual: NDArray[np.bool_] = listed & (tensors.last(TENSOR_CONTENT).sizes == 0) | values.last(_IMAGE).present
    usual[values.child(_IMAGE).malformed] = False
    return usual


def _content_types(data: Spans) -> pa.Array:
    codes, heads = data.cut(data.starts, np.minimum(data.starts + 4, data.ends)).intern()
    types = [
        next((name for magic, name in _TYPES.items() if head.startswith(magic)), "application/octet-stream")
        for head in heads.to_pylist()
    ]
    return arrow.take(arrow.strings(types), codes)


def _columns(chosen: Batch) -> tuple[Batch, list[pa.Array]]:
    batch, values = scan_in_usual_form(chosen, "string", _is_usual)
    images, legacy = values.child(_IMAGE), values.last(_IMAGE).present
    holders, strings = values.child(TENSOR).every(_STRINGS)
    places = places_within(np.bincount(holders))
    counts = np.bincount(holders[places >= _FIRST_IMAGE], minlength=values.count) + legacy
    owners = np.repeat(np.arange(values.count), counts)

    sides = []
    for place, key in enumerate((_WIDTH, _HEIGHT)):
        numbers = images.last(key).varint().astype(np.int32).astype(np.int64)
        codes, texts = strings[places == place].intern()
        parsed = [int(text) if text.isdigit() and len(text) < 10 else -1 for text in texts.to_pylist()]
        numbers[~legacy] = np.array(parsed, np.int64).take(codes)
        sides.append(arrow.from_numpy(numbers[owners], numbers[owners] >= 0))

    starts, ends = np.empty((2, len(owners)), np.int64)
    for where, spans in (
        (legacy[owners], images.last(_DATA)[legacy]),
        (~legacy[owners], strings[places >= _FIRST_IMAGE]),
    ):
        starts[where], ends[where] = spans.starts, spans.ends
    data = strings.cut(starts, ends)
    return batch.select(owners), [arrow.from_numpy(places_within(counts)), *sides, _content_types(data), data.borrow()]


CONTENT = Content(
    _columns,
    dict.fromkeys(["index", "width", "height"], pa.int64()) | {"content_type": pa.string(), "data": pa.large_binary()},
)
# The same columns, with `data` still pointing into the chunk. This is for callers that only write the images out.
BORROWED = CONTENT._replace(fields=CONTENT.fields | {"data": pa.dictionary(pa.int32(), pa.large_binary())})
