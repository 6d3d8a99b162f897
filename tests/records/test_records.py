import random

import numpy as np
import pytest

from tfwire import DamagedFileError
from tfwire.files import locate
from tfwire.records.chunks import ChunkReader
from tfwire.records.damage import DamageLog
from tfwire.records.places import Places, fetch_records
from tfwire.records.streams import frame_stream
from tfwire.wire.crc import crc32c, crc32c_combine
from tfwire.wire.records import frame


def payloads_of(rng):
    return [rng.randbytes(rng.choice([0, 5, 30, 900])) for _ in range(40)]


def located(chunks):
    """Each record's payload, file, offset and size."""
    return [
        (bytes(payload), *place)
        for chunk in chunks
        for payload, place in zip(
            chunk.content.payloads, np.column_stack(chunk.locate(chunk.content.spans)).tolist(), strict=True
        )
    ]


@pytest.mark.parametrize("seed", range(6))
def test_records_are_fetched_from_where_they_were_found(seed, tmp_path):
    rng, files, payloads = random.Random(seed), [], []
    for name in "abc":
        payloads += payloads_of(rng)
        (tmp_path / name).write_bytes(b"".join(map(frame, payloads[-40:])))
        files.append(locate(tmp_path / name).stat())
    found = located(ChunkReader(files, DamageLog(True), chunk_bytes=[500, 1 << 20][seed % 2]).read(lambda read: read))
    assert [row[0] for row in found] == payloads

    chosen = rng.choices(found, k=30) + found[35:45]
    places = Places(*np.array([row[1:] for row in chosen]).T)
    assert located([fetch_records(files, places)]) == chosen

    _, file, offset, size = chosen[7]
    data = bytearray((tmp_path / "abc"[file]).read_bytes())
    data[offset + rng.choice([0, size - 1])] ^= 1
    (tmp_path / "abc"[file]).write_bytes(data)
    with pytest.raises(DamagedFileError, match=f"bytes {offset} to {offset + size}"):
        fetch_records(files, places)


@pytest.mark.parametrize("seed", range(40))
def test_a_stream_gives_what_the_same_bytes_in_a_file_give(seed, tmp_path):
    rng = random.Random(seed)
    data = bytearray(b"".join(map(frame, payloads_of(rng))))
    for _ in range(seed % 4):
        data[rng.randrange(len(data))] ^= 1
    (tmp_path / "a").write_bytes(data := bytes(data[: len(data) - rng.choice([0, 0, 3, 20])]))
    location, of_file, of_stream, size = locate(tmp_path / "a"), DamageLog(), DamageLog(), rng.choice([7, 500, 10**6])
    blocks = (data[start : start + size] for start in range(0, len(data), size))
    expected = located(ChunkReader([location.stat()], of_file).read(lambda read: read))
    assert located(frame_stream(blocks, location, of_stream)) == expected
    assert of_stream.found == of_file.found


@pytest.mark.parametrize("size", [0, 1, 13, 70_000])
def test_checksums_combine(size):
    first, second = b"first part", random.Random(size).randbytes(size)
    assert crc32c_combine(crc32c(first), crc32c(second), size) == crc32c(first + second)
