import shutil

import pytest

from tests import logs
from tests.client import eventually, serving
from tests.pages import EXAMPLES, Contents
from tests.remote.test_web import Ranges, serve  # noqa: F401


@pytest.fixture
def folder(tmp_path):
    """One of each kind, and a damaged log and checkpoint, whose messages name their paths."""
    path = logs.write(tmp_path / "run", [*logs.curve("x", range(9)), logs.tensor("t", 0, b"text", "text")])
    path.write_bytes(path.read_bytes() + b"cut")
    shutil.copytree(EXAMPLES / "checkpoint", path.parent / "checkpoint")
    shutil.copy(EXAMPLES / "memory.log.gz", path.parent)
    (path.parent / "cut.data-00000-of-00001").write_text("data")
    (path.parent / "cut.index").write_text("cut short")
    return path.parent


def drawn(contents):
    found = contents.catalogue
    labels = [item["label"] for item in found["checkpoints"] + found["memory"]]
    return (
        found["runs"],
        str(contents.curves("x")["."]["value"]),
        contents.frames("text", "t"),
        labels,
        len(found["problems"]),
    )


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
        assert "127.0.0.1" in str(contents.catalogue)
        assert "hunter2" not in str([output.read_bytes(), *contents.pieces, err])
    for paths in ([url], signed):
        with serving(paths) as client:
            found = client.catalogue(lambda found: found["memory"] and found["problems"])
            details = [
                client.post("details", {"key": item["details"]}) for item in found["checkpoints"] + found["memory"]
            ]
            assert client.chart("x")["logged"] == 9 and "127.0.0.1" in str(found["problems"])
            assert "hunter2" not in str([found, details, client.get().body])


def test_a_bucket_is_served_live(folder, s3):
    fs, bucket = s3
    fs.put(str(folder), f"{bucket}/run", recursive=True)
    with serving(f"{bucket}/run", interval=0.05) as client:
        assert (
            client.ask("frames", kind="text", tag="t", frames=[[client.ids()["."], 0]])["frames"][0]["text"] == "text"
        )
        for steps in ([*range(9), 20], [7]):
            fs.pipe(f"{bucket}/run/{logs.NAME}", logs.records([logs.VERSION, *logs.curve("x", steps)]))
            eventually(lambda steps=steps: client.chart("x")["step"].tolist() == steps)


def test_a_lost_store_is_shown_and_keeps_its_runs(folder, serve, monkeypatch):  # noqa: F811
    with serving(f"http://{serve(Ranges)}/run", interval=0.05) as client:
        assert client.chart("x")["logged"] == 9
        with monkeypatch.context() as patch:
            for method in ("do_GET", "do_HEAD"):
                patch.setattr(Ranges, method, lambda self: self.send_error(400))
            client.catalogue(lambda found: "trying again" in str(found["problems"]))
            assert client.chart("x")["logged"] == 9
        client.catalogue(lambda found: "trying again" not in str(found["problems"]))
