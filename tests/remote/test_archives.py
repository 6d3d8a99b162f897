import io
import pickle
import shutil
import tarfile
import zipfile

import numpy as np
import pytest

import tfwire
from tests import logs
from tfwire.checkpoints.formats import ranges
from tfwire.errors import AccessError, DamagedFileError
from tfwire.files import locate
from tfwire.files.local import LocalReader
from tfwire.records import chunks

KINDS = ["zip", "tar", "gztar", "bztar", "xztar"]
LOG = logs.records([logs.VERSION, *logs.curve("x", range(100))])


def pack(folder, kind):
    archive = shutil.make_archive(folder, kind, folder)
    return f"{'zip' if kind == 'zip' else 'tar'}://::{archive}"


@pytest.fixture
def logdir(tmp_path):
    for run in ("a", "b/c"):
        logs.write(tmp_path / "logs" / run, logs.curve("x", range(1000)))
    return tmp_path / "logs"


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_rows_as_from_disk(logdir, kind, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 5000)
    url = pack(logdir, kind)
    assert tfwire.read_scalars(url) == tfwire.read_scalars(logdir)
    assert list(tfwire.list_runs(url.replace("://", "://b/"))) == ["c"]
    assert [entry.location.name for entry in pickle.loads(pickle.dumps(locate(url))).listdir()] == ["a", "b"]


@pytest.mark.parametrize("kind", KINDS[:3])
def test_threads_get_the_right_weights(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(ranges, "piece_size", lambda _: 4096)
    tensors = {f"w{number}": np.full(5000, number, "f4") for number in range(300)}
    tfwire.save_checkpoint(tmp_path / "model" / "m.safetensors", tensors)
    np.testing.assert_equal(tfwire.open_checkpoint(pack(tmp_path / "model", kind)).load(), tensors)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_member_is_unpacked_once_however_it_is_read(tmp_path, kind, monkeypatch):
    (tmp_path / "d").mkdir()
    (tmp_path / "d" / "file").write_bytes(data := np.random.default_rng(0).bytes(2 << 20))
    url, sizes, read = pack(tmp_path / "d", kind), [], LocalReader.read
    monkeypatch.setattr(LocalReader, "read", lambda self, offset, size: sizes.append(size) or read(self, offset, size))
    with (locate(url) / "file").open() as reader:
        for start in reversed(range(0, len(data), 1 << 15)):
            assert reader.read(start, 1 << 15) == data[start : start + (1 << 15)]
    assert len(data) <= sum(sizes) < 1.5 * len(data)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_an_archive_in_a_bucket(logdir, amazon, s3_endpoint, kind):
    scheme, _, file = pack(logdir, kind).partition("::")
    amazon.put("logs", locate(file).read())
    options = {"s3": {"endpoint_url": s3_endpoint}}
    assert tfwire.read_scalars(f"{scheme}::{amazon.url}/logs", storage_options=options) == tfwire.read_scalars(logdir)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_replaced_archive_is_noticed(tmp_path, kind):
    def save(value):
        tfwire.save_checkpoint(tmp_path / "d" / "m.safetensors", {"w": np.full(9, value)}, overwrite=True)
        return pack(tmp_path / "d", kind)

    checkpoint = tfwire.open_checkpoint(save(1))
    save(2)
    with pytest.raises(AccessError, match="was changed"):
        checkpoint["w"]


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_that_is_cut_short_is_damaged(logdir, kind):
    url = pack(logdir, kind)
    file = locate(url.partition("::")[2])
    data = file.read()
    with file.stream("wb") as stream:
        stream.write(data[: len(data) // 2])
    with pytest.raises(DamagedFileError, match="is not a sound"):
        tfwire.read_scalars(url)


def test_a_damaged_tar_header_does_not_pass_for_the_end(logdir):
    url = pack(logdir, "tar")
    with tarfile.open(path := url.partition("::")[2]) as tar:
        offset = tar.getmembers()[-1].offset
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(b"damage")
    with pytest.raises(DamagedFileError, match="breaks off"):
        tfwire.read_scalars(url)


def test_a_zip_members_checksum_is_checked_before_any_tensor_is_given(tmp_path):
    tfwire.save_checkpoint(tmp_path / "m.safetensors", {"a": np.ones(5000, "u1"), "b": np.zeros(5000, "u1")})
    with zipfile.ZipFile(path := tmp_path / "m.zip", "w") as archive:
        archive.write(tmp_path / "m.safetensors", "m.safetensors")
    path.write_bytes(path.read_bytes().replace(b"\1" * 100, b"\2" * 100, 1))
    with pytest.raises(DamagedFileError, match="CRC"):
        tfwire.open_checkpoint(f"zip://::{path}")["a"]


def test_names_as_archivers_write_them(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "logs.zip", "w") as archive:
        for run in ("./a/", "b\\c\\", "/d/", "../../e/"):
            archive.writestr(run + logs.NAME, LOG)
    assert list(tfwire.list_runs(f"zip://::{path}")) == ["a", "b/c", "d", "e"]


def test_links_in_a_tar(tmp_path):
    with tarfile.open(path := tmp_path / "logs.tar", "w") as tar:
        for run, kind, target in [
            ("a", tarfile.REGTYPE, ""),
            ("hard", tarfile.LNKTYPE, f"./a/{logs.NAME}"),
            ("soft", tarfile.SYMTYPE, f"../hard/{logs.NAME}"),
            ("loop", tarfile.SYMTYPE, logs.NAME),
        ]:
            member = tarfile.TarInfo(f"./{run}/{logs.NAME}")
            member.type, member.linkname, member.size = kind, target, 0 if target else len(LOG)
            tar.addfile(member, None if target else io.BytesIO(LOG))
    assert tfwire.read_scalars(f"tar://::{path}")["run"].to_pylist() == ["a"] * 100 + ["hard"] * 100 + ["soft"] * 100


def test_an_archive_is_neither_written_into_nor_replaced_by_its_own_export(logdir, cli):
    url = pack(logdir, "zip")
    file = url.partition("::")[2]
    assert "cannot write into an archive" in cli("export", logdir, "-o", f"zip://a.csv::{file}", "--format", "csv").err
    assert "the input" in cli("export", url, "-o", file, "--format", "csv", "--force").err
    assert zipfile.is_zipfile(file)
