import numpy as np
import pytest

import tfwire
from tfwire.datasets import shards


@pytest.fixture
def small_chunks(monkeypatch):
    """Call it with a size, so that a few records make many chunks."""

    def choose(size=500):
        monkeypatch.setattr(shards, "FIRST_CHUNK_BYTES", size)
        monkeypatch.setattr(shards, "MOST_CHUNK_BYTES", size)

    return choose


@pytest.fixture
def numbered(tmp_path):
    """Writes records that each hold their number, and gives their folder and their files."""

    def write(count=100, shards=4, compression=None):
        rows = {"id": np.arange(count), "tokens": [[number] * (number % 4) for number in range(count)]}
        files = tfwire.write_examples(rows, tmp_path / "data" / "train", shards=shards, compression=compression)
        return tmp_path / "data", [tmp_path / file for file in files]

    return write
