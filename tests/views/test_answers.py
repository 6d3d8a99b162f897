"""What the live viewer answers, held to what the library gives."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfwire
from tests import logs
from tests.client import between_looks, eventually, serving
from tests.events.analysis.sweeps import flat, timed, write_run
from tests.pages import EXAMPLES
from tfwire.protos import Event, Summary
from tfwire.views.web import charts, frames


@pytest.fixture(scope="module")
def example():
    with serving(EXAMPLES) as client:
        client.catalogue(lambda found: found["checkpoints"])
        yield client


def column(table, name):
    return np.array(table[name].to_pylist(), float)


def test_the_catalogue_of_the_example(example):
    found = example.catalogue()
    assert [run["name"] for run in found["runs"]] == list(tfwire.list_runs(EXAMPLES))
    assert (found["grouping"], len({run["setting"] for run in found["runs"]})) == ("learning_rate", 3)
    assert set(found["tags"]["scalars"]) == set(tfwire.read_scalars(EXAMPLES)["tag"].to_pylist())
    assert all(found["tags"].values()) and found["sets"] == [list(range(9))] and not found["problems"]


def test_each_point_is_a_logged_one_with_its_own_smoothed_value(example):
    table = tfwire.read_scalars(EXAMPLES, runs="logs/lr0.01/seed1", tags="loss")
    chart = example.chart("loss", runs=[example.ids()["logs/lr0.01/seed1"]], columns=9, range=[50, 250], smooth=0.9)
    rows = chart["step"].astype(int)
    assert (chart["reduced"], chart["logged"], rows[0], rows[-1]) == (True, 301, 49, 251) and len(rows) < 45
    assert (chart["value"] == column(table, "value")[rows]).all()
    assert (chart["wall"] == column(table, "wall_time")[rows]).all()
    assert (chart["smoothed"] == column(tfwire.smooth(table, 0.9), "value")[rows]).all()


def test_groups_are_those_of_the_library_and_only_of_the_runs_asked_for(example):
    names, ids = ["logs/lr0.01/seed2", "logs/lr0.01/seed0"], example.ids()
    table = tfwire.read_scalars(EXAMPLES, runs=names, tags="loss")
    raw, smooth = (tfwire.group_runs(own, r"seed\d") for own in (table, tfwire.smooth(table, 0.5)))
    question = {"groups": [[999], [ids[name] for name in names]], "smooth": 0.5}
    chart = example.chart("loss", **question)
    assert chart["owners"].tolist() == [1] and set(chart["count"]) == {2}
    for name, source in {"value": (raw, "mean"), "smoothed": (smooth, "mean"), "low": (smooth, "min")}.items():
        np.testing.assert_allclose(chart[name], column(*source), 1e-12)
    for band, factor in (("std", 1), ("ci", 12.706204736 / 2**0.5)):
        chart = example.chart("loss", **question, band=band)
        np.testing.assert_allclose(chart["high"] - chart["smoothed"], column(smooth, "std") * factor, 1e-7)


@pytest.mark.filterwarnings("ignore::tfwire.TfwireWarning")
def test_a_resume_in_another_folder_is_one_trial(cases):
    with serving(path := cases / "frameworks/lightning-resumed") as client:
        assert [run["trial"] for run in client.catalogue()["runs"]] == [0, 0]
        chart = client.chart("val_loss", groups=[list(client.ids().values())])
        (entry,) = client.ask("table", tags=["val_loss"])["tags"]
    assert chart["step"].tolist() == list(range(19, 160, 20)) and set(chart["count"]) == {1}
    (row,) = tfwire.compare_runs(path, metrics="val_loss:min").to_pylist()
    assert entry["joined"]["min"].min() == chart["value"].min() == row["mean"] and entry["best"] == "min"


def test_a_resume_is_joined_once_it_has_leapt_from_step_zero(tmp_path):
    write_run(tmp_path / "a", {"loss": flat(range(0, 100, 10))}, 1000, lr=1)
    write_run(tmp_path / "b", {"loss": flat([0])}, 2000, lr=1)
    with serving(tmp_path) as client:
        assert [run["trial"] for run in client.catalogue()["runs"]] == [0, 1]
        logs.append(next((tmp_path / "b").iterdir()), timed({"loss": flat([50, 60])}, 2001))
        client.catalogue(lambda found: [run["trial"] for run in found["runs"]] == [0, 0])


def test_the_parts_of_a_keras_run_stay_apart(cases):
    with serving(cases / "frameworks/keras") as client:
        runs = client.catalogue()["runs"]
    assert [(run["trial"], run["part"]) for run in runs[:3]] == [(0, "train"), (0, "validation"), (1, "train")]
    assert len({run["setting"] for run in runs}) == 2


def test_spikes_and_nans_of_one_step_show_from_the_widest_view_and_zooming_gives_every_point(tmp_path):
    odd = {step: 9.0 + step if step % 2 else np.nan for step in range(501, 20_000, 997)}
    logs.write(tmp_path, [logs.scalar("x", step, odd.get(step, step % 7)) for step in range(20_000)])
    with serving(tmp_path) as client:
        wide, near = client.chart("x", columns=50), client.chart("x", columns=50, range=[400, 590])
    assert len(wide["step"]) <= 255 and set(odd) <= set(wide["step"])
    assert near["step"].tolist() == list(range(399, 592)) and not near["reduced"]


def test_restarts_break_the_line_or_are_left_out(cases):
    with serving(path := cases / "logs/purge-step") as client:
        for tag in client.catalogue()["tags"]["scalars"]:
            for latest in (False, True):
                chart, table = client.chart(tag, latest=latest), tfwire.read_scalars(path, tags=tag, latest=latest)
                assert chart["step"].tolist() == (steps := table["step"].to_pylist())
                assert chart["breaks"].tolist() == (np.flatnonzero(np.diff(steps) < 0) + 1).tolist()


def test_other_x_axes_and_the_table(tmp_path):
    values = [("y", 1, 5), ("epoch", 0, 0), ("y", 2, 1), ("y", 2, 2), ("epoch", 4, 2), ("y", 5, np.inf)]
    events = [logs.scalar(*value) for value in values]
    for number, event in enumerate(events):
        event.wall_time = 100 + number
    logs.write(tmp_path, events)
    with serving(tmp_path) as client:
        assert client.chart("y", x="time")["x"].tolist() == [0, 2, 3, 5]
        assert client.chart("y", x="wall")["x"].tolist() == [100, 102, 103, 105]
        assert client.chart("y", x={"tag": "epoch"})["x"].tolist() == [0.5, 1, 1]
        assert client.chart("y", groups=[[0]], x="time")["x"].tolist() == [0, 2.5, 5]
        entry, unknown = client.ask("table", tags=["y", "z"])["tags"]
    assert [entry[name].item() for name in ("last", "min", "max", "step", "wall")] == [np.inf, 1.5, 5, 5, 105]
    assert not len(unknown["runs"])


def test_frames_and_media_are_the_logged_ones(example):
    run, name = 4, "logs/lr0.003/seed1"

    def frames_of(kind, tag):
        (series,) = example.ask("steps", kind=kind, tag=tag, runs=[run])["series"]
        indices = list(range(series["logged"]))[::-1]
        found = example.ask("frames", kind=kind, tag=tag, frames=[[run, index] for index in indices])["frames"][::-1]
        assert [frame["step"] for frame in found] == series["steps"].tolist()
        return found, tfwire.scan_summaries(EXAMPLES, kind, runs=name, tags=tag).read_all()

    found, table = frames_of("images", "hardest/spectrogram")
    assert [example.get(url).body for frame in found for url in frame["urls"]] == table["data"].to_pylist()
    found, table = frames_of("audio", "hardest/sound")
    reply = example.get(found[-1]["clips"][0]["url"], Range="bytes=4-")
    assert (reply.status, reply.headers["Content-Type"], reply.body) == (
        206,
        "audio/wav",
        table["data"][-1].as_py()[4:],
    )
    assert example.get(found[-1]["clips"][0]["url"], Range="bytes=99999999-").status == 416
    found, table = frames_of("text", "hardest/answer")
    assert [frame["text"] for frame in found] == table["text"].to_pylist()
    found, table = frames_of("histograms", "weights/conv1")
    np.testing.assert_allclose([frame["heights"] for frame in found], table["counts"].to_pylist(), atol=1e-3)
    found, table = frames_of("pr_curves", "steady/pr_curves")
    assert found[-1]["recall"][0] == table["recall"][-1].as_py()[0]


def test_a_bad_value_or_a_replaced_file_spoils_only_its_own_frames(tmp_path):
    uneven = logs.event(2, Summary.Value(tag="h", histo={"bucket_limit": [1, 2], "bucket": [1]}))
    good = [logs.event(step, Summary.Value(tag="h", histo={"bucket_limit": [1], "bucket": [4]})) for step in (1, 3)]
    logs.write(tmp_path / "a", [good[0], uneven, good[1]])
    file = logs.write(tmp_path / "b", good)
    with serving(tmp_path, interval=3600) as client:
        client.catalogue()
        file.write_bytes(bytes(file.stat().st_size))
        found = client.ask("frames", kind="histograms", tag="h", frames=[[1, 0], [0, 0], [0, 1], [0, 2], [0, 3]])
    errors = [frame.get("error", "") for frame in found["frames"]]
    assert "has changed" in errors[0] and "2 limits for 1 buckets" in errors[2] and "no longer" in errors[4]
    assert [found["frames"][index]["count"] for index in (1, 3)] == [4, 4]


def test_what_is_not_drawn_or_not_read_is_named(tmp_path):
    others = [logs.tensor("cloud", 0, np.ones((1, 2, 3)), "mesh"), logs.tensor("raw", 0, np.ones(3), None)]
    logs.write(tmp_path / "a", [Event(graph_def=b"\x0a\x00"), *others, *logs.curve("x", [1]), *logs.curve("y", [1])])
    logs.write(tmp_path / "b", logs.curve("x", [1]))
    (tmp_path / "a/projector_config.pbtxt").touch()
    with serving(tmp_path) as client:
        said = [sentence.partition(";")[0] for sentence in client.catalogue()["undrawn"]]
    kinds = {"Graphs": "a", "Embeddings": "a", "Plain tensors": "raw", "Meshes": "cloud"}
    assert said == [f"{kind} are not drawn ({where})" for kind, where in kinds.items()]
    with serving(tmp_path, runs="a", tags="y", by="lr") as client:
        found = client.catalogue()
    assert (len(found["runs"]), list(found["tags"]["scalars"]), found["grouped"]) == (1, ["y"], False)
    assert "runs that match 'a'" in found["notes"][0] and "no hyperparameters" in found["problems"][0]


def test_it_waits_for_logs_and_tells_of_each_change(tmp_path):
    with serving(tmp_path / "logs") as client, client.events() as events:
        assert client.catalogue()["runs"] == [] and next(events)["tags"] is None
        file = logs.write(tmp_path / "logs/a", [*logs.curve("x", [1]), *logs.curve("y", [1])])
        version = client.catalogue(lambda found: found["tags"]["scalars"])["version"]
        next(event for event in events if event["catalogue"] == version)
        logs.append(file, logs.curve("y", [2]))
        event = next(events)
        assert (event["tags"], event["catalogue"], client.chart("y")["step"].tolist()) == (["y"], version, [1, 2])
        between_looks(file.parent.rename, tmp_path / "logs/b")
        eventually(lambda: client.ids() == {"b": 1})
        assert client.chart("y", runs=[0, 1])["owners"].tolist() == [1]
        between_looks(shutil.rmtree, tmp_path / "logs")
        client.catalogue(lambda found: not found["runs"] and not found["tags"]["scalars"])


def test_checkpoints_memory_and_data_sets_are_read_when_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr("tfwire.views.web.viewer._SEARCH_SECONDS", 0.02)
    monkeypatch.setattr("tfwire.views.web.viewer._SEARCH_SHARE", 1)
    shutil.copy(EXAMPLES / "memory.log.gz", tmp_path)
    tfwire.write_examples({"x": [1, 2]}, tmp_path / "train.tfrecord")
    tfwire.save_checkpoint(tmp_path / "ckpt-1", {"w": np.array([1, np.nan])})
    with serving(tmp_path) as client:
        found = client.catalogue(lambda found: found["checkpoints"])
        details = [client.ask("details", key=found[tab][0]["details"]) for tab in ("checkpoints", "memory", "datasets")]
        assert found["checkpoints"][0]["flawed"] is None and (details[0]["scanned"], details[2]["records"]) == (True, 2)
        read = client.catalogue()
        assert (read["checkpoints"][0]["flawed"], read["memory"][0]["finding"]) == (1, "leak")
        tfwire.save_checkpoint(tmp_path / "ckpt-2", {"w": np.ones(2)})
        client.catalogue(lambda found: found["checkpoints"][0]["label"] == "ckpt-2")
        for key in (found["checkpoints"][0]["details"], str(tmp_path / "ckpt-2"), "ckpt-2"):
            assert client.post("details", {"key": key}).status == 404


def test_requests_past_a_limit_are_refused(example, monkeypatch):
    chart = {"tag": "loss", "runs": [0]}
    for name, question in [
        ("curves", {"charts": [chart] * 65}),
        ("table", {"tags": ["loss"] * 65}),
        ("frames", {"kind": "text", "tag": "t", "frames": [[0, 0]] * 513}),
        ("catalogue", {"padding": " " * (8 << 20)}),
    ]:
        assert (reply := example.post(name, question)).status == 413 and b"at most" in reply.body
    assert "pixel columns" in example.chart("loss", columns=8193)["error"]
    assert "one group only" in example.chart("loss", groups=[[0], [0]])["error"]
    monkeypatch.setattr(charts, "MAX_POINTS", 700)
    assert ["error" in answer for answer in example.ask("curves", charts=[chart] * 3)["charts"]] == [False, False, True]
    monkeypatch.setattr(frames, "MAX_BYTES", 10)
    assert example.post("frames", {"kind": "text", "tag": "hardest/answer", "frames": [[0, 0]]}).status == 413
    for body in (b"{", b"[]", b"\xff", b"[" * 100_000):
        assert example.raw(example.address("api/catalogue"), body).status == 400


ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 9)
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "loss", "time"]),
    lambda inner: st.lists(inner, max_size=3) | st.fixed_dictionaries({"tag": inner}),
    max_leaves=5,
)
QUESTIONS = {
    "curves": {"tag": "loss", "runs": [0], "x": "time", "range": [1, 9], "logx": True, "columns": 2, "smooth": 0.5},
    "steps": {"kind": "images", "tag": "confusion", "runs": [0]},
    "frames": {"kind": "images", "tag": "confusion", "frames": [[0, 1]]},
    "table": {"tags": ["loss"]},
    "details": {"key": ""},
}
FIELDS = [(name, field) for name, own in QUESTIONS.items() for field in own] + [
    ("curves", "groups"),
    ("curves", "latest"),
]


@settings(max_examples=300)
@given(st.sampled_from(FIELDS), ANYTHING)
def test_no_question_breaks_the_server(example, place, value):
    question = QUESTIONS[place[0]] | {place[1]: value}
    assert example.post(place[0], {"charts": [question]} if place[0] == "curves" else question).status < 500
