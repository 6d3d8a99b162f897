"""One message through the decoder of Examples, compared with the protobuf runtime where that accepts it."""

import random

from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tests.datasets.arbitrary import Encoder, runtime_features
from tfwire.datasets.decode import decode_examples
from tfwire.protos import SequenceExample
from tfwire.wire.spans import Spans


def seeds():
    for seed in range(60):
        yield Encoder(random.Random(seed), seed % 2 * 0.1, 0.2, steps=seed % 3 == 0).message()[:3000]


def _has_unknown_fields(data):
    """The Python runtime sets a whole map entry aside if it has one, where C++ and tfwire skip only that field."""
    example = SequenceExample.FromString(data)
    maps = (example.context, example.feature_lists)
    return any(field.field_number == 1 for one in maps for field in UnknownFieldSet(one))


def check(data):
    # Twice, since entries are compared with those of the first message.
    decoded = decode_examples(Spans.of(data, data), lambda _: True)
    for column in decoded.columns.values():
        column.validate(full=True)
    try:
        expected = runtime_features(data)
    except DecodeError:
        return
    kinds = [feature[:2] for feature in decoded.columns]
    if _has_unknown_fields(data) or len(set(kinds)) < len(kinds):
        return
    assert not len(decoded.invalid)
    found = {feature[:2]: column[1].as_py() for feature, column in decoded.columns.items() if column[1].is_valid}
    # As text, since NaN does not equal itself.
    assert repr(sorted(found.items())) == repr(sorted(expected.items()))
