import pytest

from tfwire import read_memory


@pytest.fixture
def read(tmp_path):
    """The trace of some bytes or text."""

    def from_data(data, name="input"):
        path = tmp_path / name
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return read_memory(path)

    return from_data


@pytest.fixture
def only(read):
    """The one allocator in some bytes or text."""

    def from_data(data, name="input"):
        (allocator,) = read(data, name).allocators.values()
        assert sum(holder.bytes for holder in allocator.holders) == allocator.peak_bytes
        return allocator

    return from_data
