"""A whole shard, plain or compressed, with a features.json beside it. Only tfwire's own errors may come of it."""

import gzip
import json
import random
import tempfile
import zlib
from pathlib import Path

import tfwire
from tests.datasets.arbitrary import Encoder
from tfwire.wire.records import frame

_BETWEEN = b"\n--\n"
_ROWS = [{"a": [1, 2], "b": zlib.compress(bytes(8))}] * 2


def seeds():
    for seed in range(12):
        encoder = Encoder(random.Random(seed), 0.05, 0.2, steps=seed % 2)
        yield [bytes, gzip.compress, zlib.compress][seed % 3](b"".join(frame(encoder.message()) for _ in range(2)))
    tensor = {"tensor": {"shape": {"dimensions": ["2"]}, "dtype": "int32", "encoding": "zlib"}}
    members = {"a": {"sequence": {"feature": {"classLabel": {}}, "length": "-1"}}, "b": tensor}
    with tempfile.TemporaryDirectory() as folder:
        records = Path(*tfwire.write_examples(_ROWS, Path(folder, "x"))).read_bytes()
    yield json.dumps({"featuresDict": {"features": members}}).encode() + _BETWEEN + records


def check(data):
    features, _, records = data.rpartition(_BETWEEN)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "x-train.tfrecord-00000-of-00001").write_bytes(records)
        if features:
            Path(folder, "features.json").write_bytes(features)
            Path(folder, "dataset_info.json").write_text("{}")
        summary = tfwire.summarize_examples(folder)
        tfwire.read_examples(folder, salvage=True).validate(full=True)
        opened = tfwire.open_examples(folder, salvage=True)
        assert len(list(opened)) == len(list(opened.batches(1, shuffle=True))) == summary["records"] or summary["notes"]
