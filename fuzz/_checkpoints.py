"""Checkpoints as one string of bytes: their tables' keys and values, each behind its size, without checksums."""

import atexit
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

import tfwire
from fuzz.table import opened, table_of
from tfwire import convert_checkpoint
from tfwire.errors import TfwireError

FOLDER = Path(tempfile.mkdtemp(prefix="tfwire-fuzz-"))
atexit.register(shutil.rmtree, FOLDER)
QUARTERS = [np.s_[:2, :1], np.s_[:2, 1:], np.s_[2:3], np.s_[3:]]
TENSORS = {
    "dense/kernel": np.arange(12, dtype="f4").reshape(4, 3),
    "dense/kernel/Adam": np.ones((4, 3), "f2"),
    "step": np.int64(-5),
    "words": np.array([b"a", b"", b"xyz"], object),
    "complex": np.ones(2, "c8"),
    "empty": np.ones((0, 2), "i1"),
    "wide": np.ones(2, "u8"),
}


def flattened(tensors, version, **options):
    tfwire.save_checkpoint(FOLDER / "seed", tensors, version=version, overwrite=True, **options)
    table = FOLDER / ("seed" if version == 1 else "seed.index")
    pieces = [(FOLDER / "seed.data-00000-of-00001").read_bytes()] if version == 2 else []
    pieces += [bytes(piece) for entry in opened(table.read_bytes()).items() for piece in entry]
    return b"".join(len(piece).to_bytes(2, "little") + piece for piece in pieces)


def _pieces(data):
    while data:
        size = int.from_bytes(data[:2], "little")
        yield data[2 : 2 + size]
        data = data[2 + size :]


def read_all(data, version):
    pieces = _pieces(data)
    # Writing over a file would wait for the disk.
    for old in FOLDER.glob("v[12]*"):
        old.unlink()
    if version == 2:
        (FOLDER / "v2.data-00000-of-00001").write_bytes(next(pieces, b""))
    path = FOLDER / ("v1" if version == 1 else "v2.index")
    path.write_bytes(table_of(sorted(dict(zip(pieces, pieces, strict=False)).items())))
    check_reads(path, mmap=len(data) % 2 == 1)


def check_reads(path, mmap=False):
    checkpoint = tfwire.open_checkpoint(path, mmap=mmap)
    checkpoint.reader.shard_problems()
    for name, info in checkpoint.info.items():
        with suppress(TfwireError):
            assert checkpoint[name].shape == info.shape
    with suppress(TfwireError):
        checkpoint.load()
    convert_checkpoint(path, FOLDER / "out", readable_names=True, drop_optimizer=True, dry_run=True)
