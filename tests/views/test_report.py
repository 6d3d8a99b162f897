import base64
import io
import shutil

import numpy as np
import pytest
from PIL import Image

import tfwire
from tests import logs
from tests.memory.simulated import Run, leak, train
from tests.pages import EXAMPLES, Contents
from tfwire.errors import AccessError
from tfwire.files.local import LocalLocation
from tfwire.views.web import checkpoints, finding, page, runs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def report(tmp_path):
    """The contents of a page on the test's folder, or on other paths."""

    def build(paths=tmp_path, **options):
        tfwire.write_report(paths, tmp_path / "out.html", overwrite=True, **options)
        return Contents((tmp_path / "out.html").read_bytes())

    return build


def labels(section):
    return [item["label"] for item in section]


def png(side):
    pixels = np.random.default_rng(side).integers(0, 256, (side, side, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_the_example_has_everything_and_is_small(report):
    contents = report(EXAMPLES)
    assert set(contents.logs["frames"]) == {"histograms", "images", "audio", "text", "pr_curves"}
    assert labels(contents.index["checkpoints"] + contents.index["memory"]) == ["checkpoint/ckpt-300", "memory.log.gz"]
    assert contents.index["memory"][0]["finding"] == "leak" and len(contents.logs["groups"]) == 3
    table = tfwire.read_scalars(EXAMPLES / "logs", runs="lr0.01/seed1", tags="loss")
    step, _, value, *_ = contents.curves("loss")["logs/lr0.01/seed1"]
    assert (step.tolist(), value.tolist()) == (table["step"].to_pylist(), table["value"].to_pylist())
    assert sum(path.stat().st_size for path in EXAMPLES.rglob("*") if path.is_file()) < 2_000_000


def test_all_samples_make_one_page(report, samples):
    with pytest.warns(tfwire.DamageWarning):
        contents = report(samples)
    assert len(contents.logs["runs"]) == len(tfwire.list_runs(samples))
    assert (len(contents.index["checkpoints"]), len(contents.index["memory"])) == (20, 18)
    assert len(contents.index["problems"]) == 1 and "no-memory-events.xplane.pb" in contents.notes


def test_thinning_is_said_and_keeps_a_spike_and_a_nan(report, tmp_path):
    odd = {1234: 99.0, 4321: np.nan}
    logs.write(tmp_path, [logs.scalar("x", step, odd.get(step, step % 7)) for step in range(9000)])
    contents = report()
    step, _, value, _, count = contents.curves("x")["."]
    assert (step[value == 99], step[np.isnan(value)], count.sum()) == (1234, 4321, 8999)
    assert len(step) <= 2001 and "Thinned 1 of 1 curve to about 2,000 points" in contents.notes


def test_seeds_make_groups_also_after_a_restart(report, tmp_path):
    logs.write(tmp_path / "a_seed_1", [logs.scalar("x", step, value) for step, value in [(0, 0), (1, 9), (1, 2)]])
    logs.write(tmp_path / "a_seed_2", [logs.scalar("x", step, 4) for step in (0, 1)])
    logs.write(tmp_path / "reseed3", logs.curve("x", [5]))
    contents = report()
    assert [(group["name"], group["runs"]) for group in contents.logs["groups"]] == [("a_*", [0, 1]), ("reseed3", [2])]
    assert contents.curves("x", "groups")["a_*"][[2, 5, 6]].tolist() == [[2, 3], [0, 2], [4, 4]]
    assert contents.curves("x")["a_seed_1"][2].tolist() == [0, 9, 2] and "restart superseded" in contents.notes
    assert not contents.logs["grouped"] and report(group=r"\d").logs["grouped"]


def test_crowded_prefixes_give_way(report, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "MAX_CURVES", 3)
    logs.write(tmp_path, [logs.scalar(tag, 1) for tag in ("a/1", "a/2", "a/3", "loss", "z/1")])
    contents = report()
    assert [chart["tag"] for chart in contents.logs["charts"]] == ["a/1", "loss", "z/1"]
    assert "Left out 2 of 5 scalar tags, from 'a/2' on" in contents.notes


@pytest.mark.parametrize("latest", [False, True])
def test_filters_apply_to_every_kind_and_keep_hyperparameters(report, tmp_path, latest):
    for run in "abc":
        texts = [logs.tensor(tag, step, f"{run}{step}".encode(), "text") for step in (1, 2, 3, 2) for tag in "tu"]
        logs.write(tmp_path / run, [logs.hparams(name=run), *logs.curve("x", range(5)), *texts * (run != "b")])
    contents = report(runs=["b", "c"], tags=["x", "u"], steps=(2, None), latest=latest)
    assert contents.logs["hparams"] == [{"name": "name", "values": ["b", "c"]}]
    assert contents.curves("x")["b"][0].tolist() == [2, 3, 4]
    texts = {run: [frame["text"] for frame in frames] for run, frames in contents.frames("text", "u").items()}
    assert texts == {"c": ["c2"] if latest else ["c2", "c3", "c2"]} and len(contents.logs["frames"]["text"]) == 1


def test_logs_are_read_again_only_as_far_as_needed(report, tmp_path, monkeypatch):
    described, bare = (logs.tensor("t", 0, text, plugin) for text, plugin in [(b"one", "text"), (b"two", None)])
    logs.write(tmp_path / "a", logs.curve("x", [1]))
    for number, events in enumerate([[logs.hparams(lr=1), described], [bare, *logs.curve("x", range(999))], []]):
        logs.write(tmp_path / "b", events, f"{logs.NAME}{number}")
    sizes, read_into = [], LocalLocation.read_into
    monkeypatch.setattr(LocalLocation, "read_into", lambda *given: (sizes.append(len(given[1])), read_into(*given)))
    contents = report()
    assert [frame["text"] for frame in contents.frames("text", "t")["b"]] == ["one", "two"]
    assert (contents.logs["hparams"], contents.index["problems"]) == ([{"name": "lr", "values": [None, 1]}], [])
    assert 0 < sum(sizes) - sum(path.stat().st_size for path in tmp_path.rglob("events*")) < 1000


def test_frames_are_spread_evenly_and_histograms_keep_their_shape(report, tmp_path):
    buckets = np.array([[0.0, 1, 10], [1, 2, 0], [2, 3, 5]])
    odd = [np.zeros((0, 3)), np.array([[2.0, 2, 7]]), np.array([[-np.inf, 0, 1], [0, np.nan, np.nan]])]
    events = [logs.tensor("h", step, buckets, "histograms") for step in range(291)]
    logs.write(tmp_path, events + [logs.tensor("odd", step, one, "histograms") for step, one in enumerate(odd)])
    contents = report()
    frames = contents.frames("histograms", "h")["."]
    assert [frame["step"] for frame in frames] == list(range(0, 291, 10)) and "Kept 33 of 294 hist" in contents.notes
    assert frames[0] == {"step": 0, "range": [0, 3], "count": 15, "heights": [200] * 10 + [0] * 10 + [100] * 10}
    assert [frame["range"] for frame in contents.frames("histograms", "odd")["."]] == [None, [2, 2], None]


def test_media_stay_within_the_budget(report, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "DATA_BYTES", 100_000)
    small, large = png(8), png(200)
    events = [logs.image("large", step, large) for step in range(20)] + [logs.image("small", 1, small)]
    events += [logs.image("broken", 1, b"\x89PNG" + bytes(50_000)), logs.image("svg", 1, b"<svg onload='x'/>")]
    logs.write(tmp_path, [*events, logs.tensor("clip", 1, np.array([[bytes(200_000), b""]], object), "audio")])
    contents = report()
    images = {tag: contents.frames("images", tag)["."] for tag in ("large", "small", "broken", "svg")}
    assert base64.b64decode(images["small"][0]["urls"][0].partition(",")[2]) == small
    assert images["large"][-1]["step"] == 19 and images["large"][-1]["reduced"]
    assert images["broken"][0]["urls"] == images["svg"][0]["urls"] == [None]
    assert sum(map(len, contents.pieces)) < 100_000 * 4 / 3 + 5000
    assert "1 of the series did not fit" in contents.notes and "smaller, still or fewer" in contents.notes


def test_a_folder_is_searched(report, tmp_path):
    for name in ("a/ckpt-9", "a/ckpt-10", "a/best", "b/ckpt-1", ".venv/ckpt"):
        tfwire.save_checkpoint(tmp_path / name, {"w": np.array([1, np.nan if "b/" in name else 2])})
    tfwire.save_checkpoint(tmp_path / "old/model.ckpt-5", {"w": np.ones(2)}, version=1)
    train(run := Run(), keep=leak)
    (tmp_path / "b/slurm-1.out").write_bytes(run.text())
    (tmp_path / "b/other.log").write_text("epoch 1")
    contents = report()
    assert labels(contents.index["checkpoints"]) == ["a/best", "a/ckpt-10", "b/ckpt-1", "old/model.ckpt-5"]
    assert [item["flawed"] for item in contents.index["checkpoints"]] == [0, 0, 1, 0]
    assert [(item["label"], item["bytes"]) for item in contents.index["memory"]] == [("b/slurm-1.out", run.peak)]
    assert contents.logs is None and "left out 1 checkpoint for a later one" in contents.notes


def test_limits_on_checkpoints_are_said(report, tmp_path, monkeypatch):
    for name, value in [("MAX_SCANNED_BYTES", 0), ("MAX_TENSORS", 1)]:
        monkeypatch.setattr(checkpoints, name, value)
    monkeypatch.setattr(finding, "MAX_SHOWN", 2)
    for name in "abc":
        tfwire.save_checkpoint(tmp_path / name, {"big": np.ones(9), "bad": np.array(np.nan)})
    contents = report([tmp_path, tmp_path / "c"])
    named, found = (contents.json(item["details"]) for item in contents.index["checkpoints"])
    assert ([row["name"] for row in named["tensors"]], named["scanned"], found["scanned"]) == (["bad"], True, False)
    assert all(words in contents.notes for words in ("1 checkpoint past", "not checked for NaN", "lists 1 of 2"))


def test_unreadable_files_do_not_sink_the_page(report, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES / "checkpoint", tmp_path / "flipped")
    (data,) = (tmp_path / "flipped").glob("*.data-*")
    data.write_bytes(bytes(100) + data.read_bytes()[100:])
    (tmp_path / "cut.index").write_bytes(b"cut short")
    (tmp_path / "locked.log").write_text("x")
    for run in ("good", "locked"):
        logs.write(tmp_path / run, [logs.hparams(lr=1), *logs.curve("x", [1])])

    def refusing(method):
        def refuse(self, *arguments):
            if "/locked" in self.path:
                raise self.failure(PermissionError(13, "Permission denied"))
            return method(self, *arguments)

        return refuse

    for name in ("open", "stream", "read_into"):
        monkeypatch.setattr(LocalLocation, name, refusing(getattr(LocalLocation, name)))
    with pytest.warns(tfwire.TfwireWarning) as caught:
        contents = report()
    assert list(contents.curves("x")) == ["good"] and labels(contents.index["checkpoints"]) == ["flipped/ckpt-300"]
    assert contents.index["problems"] == [str(warning.message) for warning in caught]
    causes = ["locked.log: Permission denied", f"{logs.NAME}: Permission denied", "cut.index", "not checked for NaN"]
    assert all(cause in problem for cause, problem in zip(causes, contents.index["problems"], strict=True))
    with pytest.raises(AccessError, match="Permission denied"):
        report(strict=True)
    with pytest.raises(AccessError, match="Permission denied"):
        report(tmp_path / "locked")
