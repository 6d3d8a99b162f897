"""Event files through every reader. Odd lengths are framed first, so that mutations get past the checksums."""

import random
import tempfile
from pathlib import Path

import tfwire
from fuzz import scanner
from tests import logs
from tfwire.files import locate
from tfwire.records import chunks
from tfwire.records.damage import DamageLog
from tfwire.records.streams import frame_stream
from tfwire.wire.records import frame

FOLDER = tempfile.TemporaryDirectory()
SEPARATOR = b"\xfe\xfd"


def seeds():
    events = [logs.scalar("x", 1), logs.image("quote", 2, logs.records(logs.curve("y", [3, 4]))), logs.hparams(a=1)]
    data = logs.records(events)
    yield data + b"\0" * (len(data) % 2)
    payloads = list(scanner.seeds())
    for seed in range(30):
        data = SEPARATOR.join(random.Random(seed).sample(payloads, 3))
        yield data + SEPARATOR[:1] * (1 - len(data) % 2)


def check(data):
    folder = Path(FOLDER.name)
    (folder / logs.NAME).write_bytes(logs.records(data[:-1].split(SEPARATOR)) if len(data) % 2 else data)
    results = []
    for chunks.CHUNK_BYTES in (1 << 20, len(data) // 2 + 16):
        results.append(
            (
                repr([tfwire.read_scalars(folder, latest=latest).to_pylist() for latest in (False, True)]),
                tfwire.verify_logs(folder),
            )
        )
    assert results[0] == results[1], "the result depends on the chunk size"
    chunks.CHUNK_BYTES = 1 << 20
    for chunk in frame_stream([data[: len(data) // 3], data[len(data) // 3 :]], locate(folder), DamageLog()):
        for start, payload in zip(chunk.locate(chunk.content.spans).offset, chunk.content.payloads, strict=True):
            assert data.startswith(frame(bytes(payload)), start)
    for kind in set(tfwire.summarize_logs(folder).series["kind"].to_pylist()) - {"scalars"}:
        getattr(tfwire, f"read_{kind}")(folder)
