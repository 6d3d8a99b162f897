import shutil

import pytest

from tests import logs
from tests.pages import EXAMPLES, Contents
from tests.remote.test_web import Ranges, serve  # noqa: F401


@pytest.fixture
def folder(tmp_path):
    """One of each kind, and a damaged log and checkpoint, whose messages name their paths."""
    path = logs.write(tmp_path / "run", [*logs.curve("x", range(9)), logs.tensor("t", 0, b"text", "text")])
    path.write_bytes(path.read_bytes() + b"cut")
    shutil.copytree(EXAMPLES / "checkpoint", path.parent / "checkpoint")
    shutil.copy(EXAMPLES / "memory.log.gz", path.parent)
    (path.parent / "cut.index").write_text("cut short")
    return path.parent


def drawn(contents):
    labels = [item["label"] for item in contents.index["checkpoints"] + contents.index["memory"]]
    return contents.logs, contents.pieces[:2], labels, len(contents.index["problems"])


@pytest.fixture
def local(folder, cli, tmp_path):
    assert cli("report", folder, "-o", tmp_path / "local.html").status == 0
    return drawn(Contents((tmp_path / "local.html").read_bytes()))


def test_from_a_bucket_to_a_bucket(folder, local, s3, cli):
    fs, bucket = s3
    fs.put(str(folder), f"{bucket}/run", recursive=True)
    assert cli("report", f"{bucket}/run", "-o", f"{bucket}/report.html").status == 0
    assert drawn(Contents(fs.cat(f"{bucket}/report.html"))) == local
    assert cli("plot", f"{bucket}/run").out == cli("plot", folder).out


def test_credentials_stay_out_of_the_page(folder, local, serve, cli, tmp_path):  # noqa: F811
    url, output = f"http://user:hunter2@{serve(Ranges)}/run", tmp_path / "out.html"
    signed = [f"{url}/{name}?token=hunter2" for name in (logs.NAME, "memory.log.gz")]
    for paths in ([url], signed, [*signed, f"{url}/checkpoint"]):
        status, _, err = cli("report", *paths, "-o", output, "--force")
        contents = Contents(output.read_bytes())
        assert status == 0 and (paths != [url] or drawn(contents) == local)
        assert b"127.0.0.1" in contents.pieces[-1]
        assert b"hunter2" not in b"".join([output.read_bytes(), *contents.pieces, err.encode()])
