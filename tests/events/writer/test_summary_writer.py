import math
import os
import re
import sys
import urllib.parse
from decimal import Decimal

import ml_dtypes
import numpy as np
import pytest

import tfwire
from tfwire import SummaryWriter
from tfwire.errors import UsageError
from tfwire.protos import Event, GraphDef, SessionLog, Summary
from tfwire.protos.hparams import DATA_TYPE_BOOL, HParamsPluginData

IMAGE, ROW = np.zeros((3, 4, 4)), [1.0, 2.0]


def test_the_default_folder_and_the_file_name(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    writer = SummaryWriter(comment="_lr", filename_suffix=".x")
    assert re.fullmatch(r"runs[/\\]\w{3}\d\d_\d\d-\d\d-\d\d_.+_lr", writer.get_logdir())
    (name,) = os.listdir(writer.log_dir)
    assert re.fullmatch(rf"events\.out\.tfevents\.\d{{10}}\..+\.{os.getpid()}\.\d+\.x", name)


def test_purge_step_is_marked_once(tmp_path):
    writer = SummaryWriter(tmp_path, purge_step=5)
    writer.close()
    writer.add_scalar("loss", 1, 6)
    starts = [event.step for event in tfwire.read_events(tmp_path) if event.session_log.status == SessionLog.START]
    assert starts == [5]


@pytest.mark.parametrize("new_style", [False, True])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (0.0, 0),
        (True, 1),
        (-(10**300), -math.inf),
        (math.nan, math.nan),
        (Decimal("1.5"), 1.5),
        (np.array([[2]]), 2),
        (np.float16(0.25), 0.25),
        (ml_dtypes.bfloat16(1e5), 99840),
        (16777217, 16777216),
    ],
)
def test_scalars(writer, tmp_path, value, expected, new_style):
    writer.add_scalar("loss", 7.0, 1, 2.0, new_style)
    writer.add_scalar("loss", value, new_style=new_style)
    table = tfwire.read_scalars(tmp_path).to_pydict()
    np.testing.assert_equal(table["value"], [7, expected])
    assert table["step"] == [1, 0]
    assert table["wall_time"][0] == 2 < table["wall_time"][1]


def test_one_tag_in_every_precision(writer, tmp_path):
    for new_style, double in [(False, True), (True, False), (True, True), (False, False)] * 2:
        writer.add_scalar("loss", 16777217, new_style=new_style, double_precision=double)
    assert tfwire.read_scalars(tmp_path)["value"].to_pylist() == [16777217, 16777216] * 4


def test_steps(writer, steps, tmp_path):
    for step in (3.9, -1, np.int32(4), np.array([5]), 2**63 - 1):
        writer.add_scalar("loss", 1.0, step)
    assert steps(tmp_path) == [3, -1, 4, 5, 2**63 - 1]


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("add_scalar", [None], "NoneType"),
        ("add_scalar", ["high"], "high"),
        ("add_scalar", [np.ones(2)], "size 1"),
        ("add_scalar", [np.complex64(1j)], "complex"),
        ("add_scalar", [10**400], "too large"),
        ("add_scalar", [1.0, 2**63], "range"),
        ("add_scalar", [1.0, math.nan], "NaN"),
        ("add_scalar", [1.0, 1, math.nan], "walltime"),
        ("add_scalars", [{"a": 1, "b": None}], "NoneType"),
        ("add_scalars", [{"a": 1, "\0": 1}], "folder"),
        ("add_scalars", [3], "int"),
        ("add_histogram", [[]], "no values"),
        ("add_histogram", [[math.nan, math.inf]], "finite"),
        ("add_histogram", [[1, None]], "NoneType"),
        ("add_histogram", [["a"]], "real numbers"),
        ("add_histogram", [[1j]], "real numbers"),
        ("add_histogram", [ROW, 0, [2, 1]], "rising"),
        ("add_histogram", [ROW, 0, [5, 6]], "within the bins"),
        ("add_histogram", [ROW, 0, "best"], "best"),
        ("add_histogram", [ROW, 0, 4, None, 0], "max_bins"),
        ("add_histogram_raw", [0, 1, 2, 3, 4, ROW, [1]], "2 bucket limits for 1"),
        ("add_image", [np.zeros((8, 8, 3))], "this one has 8"),
        ("add_image", [np.zeros((8, 8))], "format CHW"),
        ("add_image", [np.zeros((3, 0, 8))], "no image"),
        ("add_image", [IMAGE, 0, None, "CHH"], "dataformats"),
        ("add_images", [IMAGE], "format NCHW"),
        ("add_image_with_boxes", [IMAGE, np.ones((4, 3))], "xmin"),
        ("add_image_with_boxes", [IMAGE, np.ones((2, 4)), 0, None, 1, "CHW", ["a"]], "1 labels for 2"),
        ("add_figure", [IMAGE], "matplotlib"),
        ("add_video", [IMAGE], "NTCHW"),
        ("add_video", [IMAGE[None, None], 0, 0], "fps"),
        ("add_audio", [np.zeros((2, 5))], "one channel"),
        ("add_audio", [np.zeros(5), 0, 0], "sample rate"),
        ("add_text", [3], "string"),
        ("add_text", ["fine", 2**63], "range"),
        ("add_pr_curve", [[0, 1], [0.5]], "do not match"),
        ("add_pr_curve", [[-1, 1], [0.5, 0.5]], "labels"),
        ("add_pr_curve", [[0, 1], [0.5, math.nan]], "NaN"),
        ("add_pr_curve", [[0, 1], [0.5, 0.5], 0, 0], "num_thresholds"),
        ("add_pr_curve_raw", [ROW] * 5 + [[1]], "one number per threshold"),
        ("add_mesh", [np.ones((5, 3))], "batch, count, 3"),
        ("add_mesh", [np.ones((1, 5, 3)), None, None, {"a": object()}], "JSON"),
        ("add_tensor", [None], "NoneType"),
    ],
)
def test_a_wrong_value_names_the_tag_and_writes_nothing(writer, logged, method, arguments, cause):
    with pytest.raises(UsageError, match=f"^cannot log 'my/tag': .*{cause}"):
        getattr(writer, method)("my/tag", *arguments)
    writer.add_scalar("my/tag", 1.5)
    assert logged() == [Summary.Value(tag="my/tag", simple_value=1.5)]


@pytest.mark.parametrize("tag", [None, 3, ["a"], "\udc80", b"\xff"])
@pytest.mark.parametrize(
    ("method", "value"), [("add_scalar", 1), ("add_scalars", {"a": 1}), ("add_text", "a"), ("add_mesh", IMAGE[..., :3])]
)
def test_a_wrong_tag(writer, logged, tag, method, value):
    with pytest.raises(UsageError):
        getattr(writer, method)(tag, value)
    assert logged() == []


def test_keys_nest_folders_but_stay_in_the_log_directory(tmp_path):
    with SummaryWriter(tmp_path / "logs") as writer:
        writer.add_scalars("a/b", {"x/y": 1, "/../../../out": 2, 3: 3})
    assert list(tfwire.list_runs(tmp_path)) == [
        "logs",
        "logs/a_b_/%2e%2e/%2e%2e/%2e%2e/out",
        "logs/a_b_3",
        "logs/a_b_x/y",
    ]


def test_hparams_go_into_a_sub_run_or_the_same_file(writer, logged, tmp_path):
    chosen = {"lr": np.float32(0.5), "net": "a", "bias": np.True_, "skipped": None}
    for name in (".", tmp_path, "trial", None):
        writer.add_hparams(chosen, {"loss": np.array(2)}, {"bias": [True, False]}, name)
    runs = tfwire.list_runs(tmp_path)
    assert [len(files) for files in runs.values()] == [1, 1, 1]
    assert re.fullmatch(r"\. \d+\.\d+ trial", " ".join(runs))
    experiment, start = (HParamsPluginData.FromString(value.metadata.plugin_data.content) for value in logged()[:2])
    values = {name: value.ListFields()[0][1] for name, value in start.session_start_info.hparams.items()}
    assert values == {"lr": 0.5, "net": "a", "bias": True}
    assert values["bias"] is True
    assert experiment.experiment.hparam_infos[2].type == DATA_TYPE_BOOL


@pytest.mark.parametrize(
    "arguments",
    [({"it": {"a": 1}}, {}), ({"it": object()}, {}), ({"a": 1}, {"it": None}), ({"it": 1}, {}, {"it": ["x"]})],
)
def test_wrong_hparams_name_the_key_and_leave_no_run(writer, tmp_path, arguments):
    with pytest.raises(UsageError, match="'it'"):
        writer.add_hparams(*arguments)
    assert len(os.listdir(tmp_path)) == 1


@pytest.mark.parametrize("chart", [["Margin", ["a", "b"]], ["Multiline", "loss"]])
def test_a_wrong_chart(writer, chart):
    with pytest.raises(UsageError, match="'title'"):
        writer.add_custom_scalars({"category": {"title": chart}})


def test_text_from_an_undecodable_file_name(writer, logged):
    writer.add_text("path", "é\udc80")
    assert logged()[0].tensor.string_val == ["é\\udc80".encode()]


@pytest.mark.parametrize("form", [lambda message: message, lambda message: message.SerializeToString()])
def test_messages_and_their_bytes(writer, tmp_path, form):
    summary, graph = Summary(value=[{"tag": "a", "simple_value": 1}]), GraphDef(node=[{"name": "x"}])
    event = Event(step=3, wall_time=4, summary=summary)
    writer.add_summary(form(summary), 1, 2)
    writer.add_event(form(event), 5, 6)
    writer.add_event(form(event))
    writer.add_graph(form(graph))
    *summaries, last = list(tfwire.read_events(tmp_path))[1:]
    assert summaries == [Event(step=step, wall_time=step + 1, summary=summary) for step in (1, 5, 3)]
    assert GraphDef.FromString(last.graph_def) == graph


@pytest.mark.parametrize("method", ["add_summary", "add_event", "add_graph"])
@pytest.mark.parametrize("wrong", [b"\x0a\x05ab", SessionLog(), "text"])
def test_what_is_not_the_right_message_is_refused(writer, tmp_path, method, wrong):
    with pytest.raises(UsageError):
        getattr(writer, method)(wrong)
    assert len(list(tfwire.read_events(tmp_path, strict=True))) == 1


def test_a_missing_onnx_is_named(writer, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(tfwire.TfwireError, match="pip install onnx"):
        writer.add_onnx_graph("model.onnx")


def test_a_wrong_keyword_names_the_writer(tmp_path):
    with pytest.raises(TypeError, match=r"^SummaryWriter\."):
        SummaryWriter(logdir=tmp_path)


def test_bytes_tags_are_text(tmp_path):
    for folder, tag in (("text", "é/a"), ("bytes", "é/a".encode())):
        with SummaryWriter(tmp_path / folder) as writer:
            writer.add_scalar(tag, 1)
            writer.add_scalars(tag, {"b": 1})
            writer.add_text(tag, "a")
            writer.add_image(tag, IMAGE)
            writer.add_histogram(tag, ROW)
            writer.add_mesh(tag, np.ones((1, 2, 3)))
            writer.add_embedding(np.eye(2), tag=tag)
    text, raw = ([event.summary for event in tfwire.read_events(tmp_path / name)] for name in ("text", "bytes"))
    assert text == raw and len(text) == 8
    assert os.listdir(tmp_path / "bytes" / "00000") == ["é%2fa"]


def test_scores_after_boxes_and_alpha_after_mesh_colours_are_left_out(writer, logged):
    points = np.arange(8.0).reshape(1, 2, 4)
    for columns in (3, 4):
        writer.add_image_with_boxes("boxes", IMAGE, np.array([[0, 1, 3, 3, math.nan]])[:, : columns + 1])
        writer.add_mesh("mesh", points[..., :3], points[..., :columns])
    assert logged()[:3] == logged()[3:]


def test_chart_types_in_any_case(writer, logged):
    for kind in ("Margin", "margin", "Multiline", "multiline", "line"):
        writer.add_custom_scalars({"category": {"title": [kind, ["a", "b", "c"]]}})
    margin, lower, multiline, *others = logged()
    assert margin == lower != multiline and others == [multiline] * 2


def test_vector_hparams_are_text(writer, tmp_path):
    chosen = {"betas": np.float32([0.9, 0.999]), "sizes": (64, 32), "grid": np.eye(2, dtype=int), "one": np.ones(1)}
    writer.add_hparams(chosen, {}, run_name=".")
    (row,) = tfwire.read_hparams(tmp_path).to_pylist()
    assert row == {"run": ".", "betas": "[0.9, 0.999]", "sizes": "[64, 32]", "grid": "[[1, 0], [0, 1]]", "one": 1}


@pytest.mark.parametrize("key", ["a:b", "x\\..\\..\\..\\out", "what?", "/nul", "/C:/out", "dot.", "/com1.txt"])
def test_a_key_that_windows_would_misread_is_one_run_inside(tmp_path, key):
    with SummaryWriter(tmp_path / "logs") as writer:
        writer.add_scalars("t", {key: 1})
    (run,) = tfwire.read_scalars(tmp_path)["run"].to_pylist()
    assert urllib.parse.unquote(run) == f"logs/t_{key}"
