import pytest

from tfwire.files.local import LocalLocation
from tfwire.records import chunks, plan
from tfwire.wire import framing, headers


@pytest.fixture
def chunking(monkeypatch):
    """Sets the chunk size and the number of threads, and scales the other thresholds down to match."""

    def choose(size, workers=1):
        monkeypatch.setattr(chunks, "CHUNK_BYTES", size)
        monkeypatch.setattr(LocalLocation, "concurrency", workers)
        monkeypatch.setattr(framing, "_READ_AHEAD", 16 + size % 50)
        monkeypatch.setattr(framing, "_SPARE", size % 300)
        for module in (plan, headers):
            monkeypatch.setattr(module, "FOLLOW_FROM_BYTES", 16 if size % 2 else 512)
        monkeypatch.setattr(plan, "_LARGE_VALUE", [16, 48, 512][size % 3])

    return choose
