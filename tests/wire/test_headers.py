import random

import numpy as np
import pytest

from tfwire.wire import headers
from tfwire.wire.records import LENGTH, MAX_PAYLOAD, frame, header
from tfwire.wire.spans import Spans

# Their checksums start with one zero byte, or two.
AWKWARD = [next(n for n in range(1, 10**6) if header(n)[8 : 8 + zeros] == bytes(zeros)) for zeros in (1, 2)]


@pytest.mark.parametrize("seed", range(30))
def test_the_search_finds_what_trying_every_position_finds(seed):
    rng = random.Random(seed)
    pieces = [*map(header, [0, 1, 300, 70_000, MAX_PAYLOAD, *AWKWARD]), b"\0", bytes(4), b"\0\0\0\0x", b"x", b"abc"]
    data = b"".join(rng.choices(pieces, k=rng.randrange(60)))
    size, padded = rng.randint(0, len(data)), Spans.of(data).buffer

    def is_header(at):
        (length,) = LENGTH.unpack_from(padded, at)
        return length <= MAX_PAYLOAD and padded[at : at + 12].tobytes() == header(length)

    assert headers.find_headers(padded, size).starts.tolist() == list(filter(is_header, range(size)))


@pytest.mark.parametrize("sizes", [[600] * 9, [600, 292, 292, 600, 600], [600, 1216, 600], [600, 600, 601]])
def test_following_lengths_finds_what_the_search_finds(sizes):
    """Some of these only look evenly spaced: two short records, or one long one, fill the room of others."""
    data = b"".join(frame(b"x" * size) for size in [*sizes, *[600] * 9])
    padded = np.frombuffer(data + bytes(64), np.uint8)
    followed = headers.follow_headers(padded, len(data), 0)
    assert followed.starts.tolist() == headers.find_headers(padded, len(data)).starts.tolist()
