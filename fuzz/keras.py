"""A Keras configuration, as JSON that describes the weights of a real file, and the manifest of a set of shards."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

import tfwire
from fuzz._checkpoints import FOLDER
from tfwire.checkpoints.porting.plan import plan_port, portable_keys

ROOT = Path(__file__).parent.parent
FILES = ROOT / "tests/checkpoints/keras_files"
ARCHIVES = [ROOT / "examples/model.keras", FILES / "keras2.keras"]


def seeds():
    for path in ARCHIVES:
        with zipfile.ZipFile(path) as archive:
            yield archive.read("config.json")
    yield (FILES / "sharded.weights.json").read_bytes()


def check(data):
    (manifest := FOLDER / "m.weights.json").write_bytes(data)
    with suppress(tfwire.TfwireError):
        tfwire.open_checkpoint(manifest)
    try:
        config = json.loads(data)
    except ValueError, RecursionError:
        return
    for path in (*ARCHIVES, FILES / "keras2.h5"):
        checkpoint = tfwire.open_checkpoint(path)
        checkpoint.reader.config = config
        assert len(set(checkpoint.readable_names.values())) == len(checkpoint)
        plan_port(checkpoint, portable_keys(checkpoint)[0], None)
