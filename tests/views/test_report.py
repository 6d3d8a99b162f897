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
from tfwire.views.web import details, pieces
from tfwire.views.web import report as module
from tfwire.views.web.frontend import document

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
    found = contents.catalogue
    assert all(found["pieces"].values()) and len(found["pieces"]) == 6
    assert labels(found["checkpoints"] + found["memory"]) == ["model.keras", "checkpoint/ckpt-300", "memory.log.gz"]
    assert found["memory"][0]["finding"] == "leak" and len({run["setting"] for run in found["runs"]}) == 3
    table = tfwire.read_scalars(EXAMPLES / "logs", runs="lr0.01/seed1", tags="loss")
    curve = contents.curves("loss")["logs/lr0.01/seed1"]
    assert all(curve[name].tolist() == table[name].to_pylist() for name in ("step", "value"))
    assert sum(path.stat().st_size for path in EXAMPLES.rglob("*") if path.is_file()) < 2_000_000


def test_all_samples_make_one_page(report, samples):
    with pytest.warns(tfwire.TfwireWarning):
        found = report(samples).catalogue
    assert len(found["runs"]) == len(tfwire.list_runs(samples))
    assert len(found["checkpoints"]) >= 20 and len(found["memory"]) >= 18
    assert "no-memory-events.xplane.pb" in "".join(found["notes"])


def test_thinning_is_said_and_keeps_a_spike_and_a_nan(report, tmp_path):
    odd = {1234: 99.0, 4321: np.nan}
    logs.write(tmp_path, [logs.scalar("x", step, odd.get(step, step % 7)) for step in range(9000)])
    contents = report()
    step, value, count = map(contents.curves("x")["."].get, ("step", "value", "count"))
    assert (step[value == 99], step[np.isnan(value)], count.sum()) == (1234, 4321, 8999)
    assert len(step) <= 2001 and "Thinned 1 of 1 curve to about 2,000 points" in contents.notes
    piece = contents.piece("scalars", "x")
    assert (piece["logged"], piece["table"]["last"], piece["table"]["max"]) == (9000, 8999 % 7, 99)


def test_groups_open_only_when_asked_for(report, tmp_path):
    for name, lr, size in [("a_seed_1", 1, 5), ("a_seed_2", 1, 5), ("b_seed_1", 2, 5)]:
        logs.write(tmp_path / name, [logs.hparams(lr=lr, size=size), *logs.curve("x", [5])])

    def settings(**options):
        found = report(**options).catalogue
        return found["grouped"], [run["setting"] for run in found["runs"]]

    assert settings() == (False, ["lr=1", "lr=1", "lr=2"])
    assert settings(by="size") == (True, ["size=5"] * 3)
    assert settings(group="^[ab]") == (True, ["*_seed_1", "*_seed_2", "*_seed_1"])
    with pytest.raises(tfwire.TfwireError, match="no hyperparameter matches 'rate'"):
        report(by="rate")


def test_superseded_points_are_marked(report, cases):
    curve = report(cases / "logs/purge-step").curves("val")["."]
    assert (curve["step"].tolist(), curve["superseded"].tolist()) == ([4, 8], [0, 1])
    curves = report(cases / "frameworks/lightning-resumed").curves("val_loss").values()
    assert [step for own in curves for step in own["step"][own["superseded"] != 2]] == list(range(19, 160, 20))


def test_crowded_prefixes_give_way(report, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "MAX_CURVES", 3)
    logs.write(tmp_path, [logs.scalar(tag, 1) for tag in ("a/1", "a/2", "a/3", "loss", "z/1")])
    contents = report()
    assert list(contents.catalogue["tags"]["scalars"]) == ["a/1", "loss", "z/1"]
    assert "Left out 2 of 5 scalar tags, from 'a/2' on" in contents.notes


@pytest.mark.parametrize("latest", [False, True])
def test_filters_apply_to_every_kind_and_keep_hyperparameters(report, tmp_path, latest):
    for run in "abc":
        texts = [logs.tensor(tag, step, f"{run}{step}".encode(), "text") for step in (1, 2, 4, 2, 3) for tag in "tu"]
        logs.write(tmp_path / run, [*logs.curve("x", range(5)), *texts * (run != "b")])
        logs.write(tmp_path / run / "1700000000.5", [logs.hparams(name=run)])
    contents = report(runs=["b", "c"], tags=["x", "u"], steps=(2, None), latest=latest)
    assert contents.catalogue["hparams"] == [{"name": "name", "values": ["b", "c"]}]
    assert contents.curves("x")["b"]["step"].tolist() == [2, 3, 4] and list(contents.catalogue["tags"]["text"]) == ["u"]
    (series,) = contents.piece("text", "u")["series"]
    assert [frame["text"] for frame in series["frames"]] == ["c2", "c4"] * (not latest) + ["c2", "c3"]
    assert series["superseded"].tolist() == [1, 1] * (not latest) + [0, 0]
    said = ["runs that match 'b', 'c'", "tags that match 'x', 'u'", "steps from 2 are", "restart superseded"]
    assert [words in contents.notes for words in said] == [True, True, True, latest]


def test_logs_are_read_once_and_then_only_the_values_shown(report, tmp_path, monkeypatch):
    described, bare = (logs.tensor("t", 0, text, plugin) for text, plugin in [(b"one", "text"), (b"two", None)])
    logs.write(tmp_path / "a", logs.curve("x", [1]))
    for number, events in enumerate([[logs.hparams(lr=1), described], [bare, *logs.curve("x", range(999))], []]):
        logs.write(tmp_path / "b", events, f"{logs.NAME}{number}")
    sizes, read_into = [], LocalLocation.read_into
    monkeypatch.setattr(LocalLocation, "read_into", lambda *given: (sizes.append(len(given[1])), read_into(*given)))
    contents = report()
    assert [frame["text"] for frame in contents.frames("text", "t")["b"]] == ["one", "two"]
    assert contents.catalogue["hparams"] == [{"name": "lr", "values": [None, 1]}]
    assert 0 < sum(sizes) - sum(path.stat().st_size for path in tmp_path.rglob("events*")) < 1000


def test_frames_are_spread_evenly_and_histograms_keep_their_shape(report, tmp_path):
    buckets = np.array([[0.0, 1, 10], [1, 2, 0], [2, 3, 5]])
    odd = [np.zeros((0, 3)), np.array([[2.0, 2, 7]]), np.array([[-np.inf, 0, 1], [0, np.nan, np.nan]])]
    events = [logs.tensor("h", step, buckets, "histograms") for step in range(291)]
    logs.write(tmp_path, events + [logs.tensor("odd", step, one, "histograms") for step, one in enumerate(odd)])
    contents = report()
    frames = contents.frames("histograms", "h")["."]
    assert [frame["step"] for frame in frames] == list(range(0, 291, 10)) and "Kept 33 of 294 hist" in contents.notes
    assert frames[0] == {"step": 0, "range": [0, 3], "count": 15, "heights": [1] * 10 + [0] * 10 + [0.5] * 10}
    assert [frame["range"] for frame in contents.frames("histograms", "odd")["."]] == [None, [2, 2], None]


def test_media_stay_within_the_budget(report, tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "DATA_BYTES", 100_000)
    small, large = png(8), png(200)
    events = [logs.image("large", step, large) for step in range(20)] + [logs.image("small", 1, small)]
    events += [logs.image("broken", 1, b"\x89PNG" + bytes(50_000)), logs.image("svg", 1, b"<svg onload='x'/>")]
    logs.write(tmp_path, [*events, logs.tensor("clip", 1, np.array([[bytes(200_000), b""]], object), "audio")])
    contents = report()
    images = {tag: contents.frames("images", tag)["."] for tag in ("large", "small", "broken", "svg")}
    assert base64.b64decode(images["small"][0]["urls"][0].partition(",")[2]) == small
    assert images["large"][-1]["step"] == 19 and images["large"][-1]["reduced"]
    assert images["broken"][0]["urls"] == images["svg"][0]["urls"] == [None]
    assert (tmp_path / "out.html").stat().st_size < len(document("", [])) + 100_000 * 4 / 3 + 5000
    assert "1 of the series did not fit" in contents.notes and "smaller, still or fewer" in contents.notes


def test_a_folder_is_searched(report, tmp_path):
    for name in ("a/ckpt-9", "a/ckpt-10", "a/best", "b/ckpt-1", ".venv/ckpt"):
        tfwire.save_checkpoint(tmp_path / name, {"w": np.array([1, np.nan if "b/" in name else 2])})
    tfwire.save_checkpoint(tmp_path / "old/model.ckpt-5", {"w": np.ones(2)}, version=1)
    train(run := Run(), keep=leak)
    (tmp_path / "b/slurm-1.out").write_bytes(run.text())
    tfwire.write_examples({"x": [1, 2]}, tmp_path / "b/train.tfrecord")
    (tmp_path / "b/other.log").write_text("epoch 1")
    contents = report()
    assert labels(contents.catalogue["checkpoints"]) == ["a/best", "a/ckpt-10", "b/ckpt-1", "old/model.ckpt-5"]
    assert [item["flawed"] for item in contents.catalogue["checkpoints"]] == [0, 0, 1, 0]
    assert [(item["label"], item["bytes"]) for item in contents.catalogue["memory"]] == [("b/slurm-1.out", run.peak)]
    assert [contents.pieces[item["details"]]["records"] for item in contents.catalogue["datasets"]] == [2]
    assert contents.catalogue["runs"] == [] and "Left out 1 checkpoint for a later one" in contents.notes


def test_limits_on_checkpoints_are_said(report, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "MAX_SCANNED_BYTES", 0)
    monkeypatch.setattr(module, "MAX_SHOWN", 2)
    monkeypatch.setattr(details, "MAX_TENSORS", 1)
    for name in "abc":
        tfwire.save_checkpoint(tmp_path / name, {"big": np.ones(9), "bad": np.array(np.nan)})
    contents = report([tmp_path, tmp_path / "c"])
    named, found = (contents.pieces[item["details"]] for item in contents.catalogue["checkpoints"])
    assert ([row["name"] for row in named["tensors"]], named["scanned"], found["scanned"]) == (["bad"], True, False)
    assert all(words in contents.notes for words in ("1 checkpoint past", "not checked for NaN", "lists 1 of 2"))


def test_unreadable_files_do_not_sink_the_page(report, tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES / "checkpoint", tmp_path / "flipped")
    (data,) = (tmp_path / "flipped").glob("*.data-*")
    data.write_bytes(bytes(100) + data.read_bytes()[100:])
    tfwire.save_checkpoint(tmp_path / "cut", {"w": np.ones(2)})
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
    assert list(contents.curves("x")) == ["good"] and labels(contents.catalogue["checkpoints"]) == ["flipped/ckpt-300"]
    assert contents.catalogue["problems"] == [str(warning.message) for warning in caught]
    causes = ["locked.log: Permission denied", "unreadable: Permission denied", "cut.index", "not checked for NaN"]
    assert [sum(cause in problem for problem in contents.catalogue["problems"]) for cause in causes] == [1] * 4
    with pytest.raises(AccessError, match="Permission denied"):
        report(strict=True)
    with pytest.raises(AccessError, match="Permission denied"):
        report(tmp_path / "locked")
