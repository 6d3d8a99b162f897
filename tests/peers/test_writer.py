"""The same calls on torch's writer and on ours."""

import inspect
import io
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import torch
from google.protobuf import text_format
from matplotlib import pyplot
from matplotlib.figure import Figure
from PIL import Image, ImageSequence
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams.hparams_plugin import HParamsPlugin
from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin
from torch.utils.tensorboard import SummaryWriter as TorchWriter
from torch.utils.tensorboard import summary as torch_summary
from werkzeug.test import Client

import tfwire
from tests.peers.tensorboard_readers import python_counts, python_reader, python_series, rust_counts, rust_series
from tfwire import SummaryWriter, to_numpy, to_tensor_proto
from tfwire.protos import GraphDef
from tfwire.protos.hparams import HParamsPluginData
from tfwire.protos.tensorboard import ProjectorConfig

RNG = np.random.default_rng(0)
NORMAL = torch.tensor(RNG.standard_normal(300_000, np.float32))
IMAGES = RNG.random((11, 4, 40, 60)) * 1.2 - 0.1
BOXES = np.array([[10, 20, 50, 35], [2.6, 3.5, 30.2, 18.9], [-5, -5, 90, 10]])
LABELS, SCORES, WEIGHTS = RNG.integers(0, 2, 500), RNG.random(500, np.float32), RNG.random(500)
POINTS = torch.tensor(RNG.random((2, 5, 3)))
MODEL = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.ReLU())


def chart():
    figure = Figure((2, 1))
    figure.subplots().plot([1, 3, 2])
    return figure


CALLS = {
    "add_scalar": lambda w: (
        w.add_scalar("a b/é", 0.1, 1, 5.0),
        w.add_scalar("zero", 0),
        w.add_scalar(b"encoded", 1),
        w.add_scalar("text", "2.5", 3.7),
        w.add_scalar("huge", 1e300, -3, walltime=0),
        w.add_scalar("grad", torch.ones(1, 1, requires_grad=True) * 3, torch.tensor(4)),
        w.add_scalar("new", 0.1, 2, new_style=True),
    ),
    "add_scalars": lambda w: [w.add_scalars("a/b", {"x/y": step, "z": np.float32(2)}, step) for step in range(3)],
    "add_hparams": lambda w: (
        w.add_hparams({"a": 1, "b": "s", "c": None, "d": torch.tensor([2.5])}, {"m": 1}, {"b": ["s", "t"]}, "one", 4),
        w.add_hparams({}, {}, run_name="empty"),
        w.add_hparams({"a": 2}, {"m": 2}, run_name="."),
    ),
    "add_tensor": lambda w: [w.add_tensor(str(kind), POINTS.to(kind), 1) for kind in (torch.float32, torch.int64)],
    "add_histogram": lambda w: (
        w.add_histogram("default", NORMAL, 1),
        w.add_histogram("zeros", np.zeros(3, int)),
        w.add_histogram("strided", NORMAL.reshape(500, -1).T[::3].half()),
        [w.add_histogram(f"bins/{bins}", NORMAL[:999], 2, bins) for bins in (1, 9, "auto", "fd", [-9, -5, 0, 1])],
        [w.add_histogram(f"most/{most}", NORMAL[:999], max_bins=most) for most in (1, 7, 30, 1000, 5000)],
        [w.add_histogram(f"ten/{most}", np.arange(10), bins=10, max_bins=most) for most in range(1, 12)],
    ),
    "add_histogram_raw": lambda w: w.add_histogram_raw("raw", 0, 2, 7, 9, 12, np.array([1.0, 2]), [3, 4], 1),
    "add_image": lambda w: (
        [w.add_image(f"channels/{count}", IMAGES[0, :count], 1) for count in range(1, 5)],
        w.add_image("grey", IMAGES[0, 0], dataformats="WH"),
        w.add_image("bytes", (IMAGES[0].T * 99 + 20).astype(np.uint8), dataformats="HWC"),
        w.add_image("mask", torch.tensor(IMAGES[0, :3] > 0.5).long()),
        w.add_image("levels", np.arange(256)[None] / 255, dataformats="HW"),
    ),
    "add_images": lambda w: (
        [w.add_images(f"count/{count}", IMAGES[:count, :3], 1) for count in (1, 3, 8, 11)],
        w.add_images("grey", IMAGES[:, :1].transpose(0, 2, 3, 1), dataformats="NHWC"),
    ),
    "add_image_with_boxes": lambda w: (
        w.add_image_with_boxes("plain", IMAGES[0, :3], BOXES, 1),
        w.add_image_with_boxes("scored", IMAGES[0, :3], np.c_[BOXES, SCORES[:3]]),
        w.add_image_with_boxes("named", IMAGES[0, :1], torch.tensor(BOXES), labels=["Cat", "dog 0.9", "x"]),
    ),
    "add_figure": lambda w: (w.add_figure("one", chart(), 1), w.add_figure("two", [chart(), chart()])),
    "add_audio": lambda w: (w.add_audio("a", SCORES[None] * 2 - 1, 1, 8000), w.add_audio("b", WEIGHTS)),
    "add_text": lambda w: w.add_text("note", "**é**", 1),
    "add_pr_curve": lambda w: (
        w.add_pr_curve("plain", LABELS, SCORES, 1),
        w.add_pr_curve("capped", torch.tensor(LABELS).bool(), torch.tensor(SCORES), num_thresholds=500),
        w.add_pr_curve("weighted", LABELS, SCORES, 1, 11, WEIGHTS),
    ),
    "add_pr_curve_raw": lambda w: w.add_pr_curve_raw("raw", *WEIGHTS[:30].reshape(6, 5), 1, 5),
    "add_mesh": lambda w: (
        w.add_mesh("cloud", POINTS),
        w.add_mesh("mesh", POINTS, POINTS * 255, (POINTS * 5).int(), {"b": 1, "a": {"c": 2}}, 1),
    ),
    "add_custom_scalars": lambda w: w.add_custom_scalars(
        {"c": {"t": ["Multiline", ["a", "b"]], "u": ["Margin", ["a", "b", "c"]]}, "d": {"v": ["multiline", ["a"]]}}
    ),
    "add_custom_scalars_multilinechart": lambda w: w.add_custom_scalars_multilinechart(["a", "b"]),
    "add_custom_scalars_marginchart": lambda w: w.add_custom_scalars_marginchart(["a", "b", "c"], "x", "y"),
    "add_graph": lambda w: w.add_graph(MODEL, torch.ones(1, 2)),
    "add_embedding": lambda w: (
        w.add_embedding(NORMAL[:15].reshape(5, 3), list("abcde"), torch.tensor(IMAGES[:5, :3, :, :40]), 3, "a/b%"),
        w.add_embedding(np.eye(2), [["a", 1], ["b", 2]], metadata_header=["x", "y"]),
    ),
    "file_writer": lambda w: w._get_file_writer().add_summary(torch_summary.scalar("raw", 2.0), 3),
}


def frames(encoded, mode=None):
    return [np.array(frame.convert(mode or frame.mode)) for frame in ImageSequence.Iterator(Image.open(encoded))]


def canonical(event):
    """An event without what may differ in encoding or rounding, and those parts, decoded."""
    pixels, sums = [], []
    if event.wall_time > 1e9:
        event.wall_time = 1e9
    event.ClearField("source_metadata")
    if event.graph_def:
        event.graph_def = GraphDef.FromString(event.graph_def).SerializeToString(deterministic=True)
    for value in event.summary.value:
        plugin = value.metadata.plugin_data
        if plugin.plugin_name == "hparams":
            plugin.content = HParamsPluginData.FromString(plugin.content).SerializeToString(deterministic=True)
        if value.HasField("tensor"):
            value.tensor.CopyFrom(to_tensor_proto(to_numpy(value.tensor)))
        if value.HasField("image"):
            encoded, value.image.encoded_image_string = value.image.encoded_image_string, b""
            pixels = frames(io.BytesIO(encoded), "RGB" if encoded.startswith(b"GIF") else None)
        if value.HasField("histo"):
            sums = [value.histo.sum, value.histo.sum_squares]
            value.histo.sum = value.histo.sum_squares = 0
    return event, pixels, sums


def events_by_run(folder):
    """torch opens a second file for a run where we go on with the first, so only one version record counts."""
    runs = {}
    for run, files in tfwire.list_runs(folder).items():
        first, *rest = tfwire.read_events(files, strict=True)
        runs[run] = [first, *(event for event in rest if event.step or not event.file_version)]
    return runs


def projector_files(folder):
    readers = {
        "tensors.tsv": lambda path: np.loadtxt(path, np.float32).tolist(),
        "metadata.tsv": Path.read_bytes,
        "sprite.png": lambda path: frames(path)[0].tolist(),
        "projector_config.pbtxt": lambda path: text_format.Parse(path.read_text(), ProjectorConfig()),
    }
    others = [path for path in folder.rglob("*") if path.is_file() and "tfevents" not in path.name]
    return {str(path.relative_to(folder)): readers[path.name](path) for path in others}


def both(folder, call, **options):
    for kind, name in ((SummaryWriter, "ours"), (TorchWriter, "torch")):
        with kind(str(folder / name), **options) as writer:
            call(writer)
    return folder / "ours", folder / "torch"


def assert_same(our_folder, their_folder):
    assert projector_files(our_folder) == projector_files(their_folder)
    our_runs, their_runs = events_by_run(our_folder), events_by_run(their_folder)
    assert list(our_runs) == list(their_runs)
    for run, events in our_runs.items():
        for ours, theirs in zip(map(canonical, events), map(canonical, their_runs[run]), strict=True):
            assert ours[0] == theirs[0]
            assert np.array_equal(ours[1], theirs[1]), ours[0]
            assert ours[2] == pytest.approx(theirs[2], 1e-10)


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [(parameter.name, parameter.default) for parameter in found if parameter.kind != parameter.KEYWORD_ONLY]


def test_methods_arguments_and_attributes_are_torchs(tmp_path):
    methods = {name for name, member in vars(TorchWriter).items() if callable(member) and name[0] != "_"}
    for name in (*methods, "__init__"):
        assert parameters(getattr(SummaryWriter, name)) == parameters(getattr(TorchWriter, name)), name
    assert methods - set(CALLS) == {"add_video", "add_onnx_graph", "get_logdir", "flush", "close"}
    arguments = (str(tmp_path), "", None, 3, 4, ".x")
    with SummaryWriter(*arguments) as ours, TorchWriter(*arguments) as theirs:
        for writer in (ours, theirs):
            writer.add_scalars("a", {"b": 1})
        assert ours.get_logdir() == theirs.get_logdir() == ours.file_writer.get_logdir()
        assert list(ours.all_writers) == list(theirs.all_writers)
        for name in vars(theirs).keys() - {"file_writer", "all_writers"}:
            assert getattr(ours, name) == getattr(theirs, name)


@pytest.mark.parametrize("method", CALLS)
def test_the_same_calls_give_the_same_logs(tmp_path, method):
    assert_same(*both(tmp_path, CALLS[method]))


def test_purge_step_and_double_precision(tmp_path):
    assert_same(*both(tmp_path, lambda w: w.add_scalar("a", 0.1, 7, None, True, True), purge_step=7))


def test_video(tmp_path):
    pytest.importorskip("moviepy")
    clips = RNG.integers(0, 4, (17, 3, 3, 4, 5), np.uint8) * 80
    assert_same(*both(tmp_path, lambda w: [w.add_video("v", clips[:count], count) for count in (1, 2, 3, 4, 5, 9, 17)]))


def test_onnx_graph(tmp_path):
    onnx = pytest.importorskip("onnx")
    make = onnx.helper
    ports = [[make.make_tensor_value_info(name, onnx.TensorProto.DOUBLE, ["N", 2])] for name in "xy"]
    model = make.make_model(make.make_graph([make.make_node("Elu", ["x"], ["y"], alpha=2.0)], "g", *ports))
    onnx.save(model, path := str(tmp_path / "model.onnx"))
    ours, theirs = (
        GraphDef.FromString(list(tfwire.read_events(folder))[1].graph_def).node
        for folder in both(tmp_path, lambda w: w.add_onnx_graph(path))
    )
    assert [(node.name, node.op, node.input) for node in ours] == [(node.name, node.op, node.input) for node in theirs]
    assert (ours[0].attr["dtype"].type, tfwire.to_shape(ours[0].attr["shape"].shape)) == (tf.float64, (None, 2))
    assert ours[2].attr["parameters"].s.startswith(b"alpha = 2")


def test_tensorboards_readers_show_what_they_show_for_torch(tmp_path):
    ours, theirs = both(tmp_path, lambda w: [call(w) for call in CALLS.values()])
    for read in (python_series, rust_series, python_counts, rust_counts):
        assert read(ours) == read(theirs)
    shown = {plugin for plugin, _, _ in rust_counts(ours)}
    assert shown >= {"scalars", "histograms", "images", "audio", "text", "pr_curves", "mesh", "hparams", "graphs"}


def test_tensorboards_dashboards_serve_bools_and_embeddings(tmp_path):
    with SummaryWriter(tmp_path) as writer:
        writer.add_hparams({"bias": True, "lr": 0.5}, {"loss": 2}, run_name=".")
        writer.add_embedding(matrix := NORMAL[:6].reshape(2, 3), ["a", "b"], tag="é/")
    provider = MultiplexerDataProvider(python_reader(tmp_path), str(tmp_path))
    context = TBContext(logdir=str(tmp_path), data_provider=provider)
    query = {"sliceSize": 9, "allowedStatuses": ["STATUS_SUCCESS"]}
    sessions = Client(HParamsPlugin(context).get_plugin_apps()["/session_groups"])
    (group,) = sessions.post(json=query).json["sessionGroups"]
    assert group["hparams"] == {"bias": True, "lr": 0.5}
    assert group["hparams"]["bias"] is True
    assert group["metricValues"][0]["value"] == 2
    served = Client(ProjectorPlugin(context).get_plugin_apps()["/tensor"])
    assert served.get(query_string={"run": ".", "name": "é/:00000"}).data == matrix.numpy().tobytes()


def test_a_restart_supersedes_later_steps(tmp_path):
    for steps, purge_step in ((range(10), None), (range(5, 7), 5)):
        with SummaryWriter(tmp_path, purge_step=purge_step) as writer:
            for step in steps:
                writer.add_scalar("loss", len(steps), step)
    assert rust_series(tmp_path) == {(".", "loss"): [(step, 10 if step < 5 else 2) for step in range(7)]}


def from_jax(array):
    return pytest.importorskip("jax.numpy").asarray(array, "bfloat16")


@pytest.mark.parametrize(
    "convert",
    [
        lambda array: torch.tensor(array, requires_grad=True).bfloat16(),
        lambda array: torch.nn.Parameter(torch.tensor(array.T)).permute(*reversed(range(array.ndim))),
        lambda array: torch.tensor(array).to_sparse(),
        lambda array: tf.constant(array, tf.bfloat16),
        tf.Variable,
        from_jax,
    ],
)
def test_each_frameworks_tensors_log_like_arrays(tmp_path, convert):
    # All exact in bfloat16, and the largest is past float16.
    large, unit = np.array([[99840.0, -2, 0], [0.5, 3, 8]], np.float32), np.array([[0.25, 1, 0], [0, 0.5, 1]])
    for name, given in (("array", np.asarray), ("tensor", convert)):
        with SummaryWriter(tmp_path / name) as writer:
            writer.add_scalar("scalar", given(large[:1, :1]), given(large[1:, 1]))
            writer.add_hparams({"a": given(large[:1, 0])}, {"b": given(large[:1, 0])}, run_name=".")
            writer.add_histogram("histogram", given(large))
            writer.add_image("image", given(unit), dataformats="HW")
            writer.add_audio("audio", given(unit[0]))
            writer.add_mesh("mesh", given(large[None]))
            writer.add_pr_curve("pr", given(unit), given(unit))
            writer.add_embedding(given(large))
    assert_same(tmp_path / "tensor", tmp_path / "array")


@pytest.mark.parametrize("name", ["bfloat16", "float16", "float8_e4m3fn", "uint8", "bool"])
def test_tensorflow_reads_logged_tensors(tmp_path, name):
    SummaryWriter(tmp_path).add_tensor("t", tensor := torch.tensor([0, 3.0, 96]).to(getattr(torch, name)))
    stored = list(tfwire.read_events(tmp_path))[1].summary.value[0].tensor
    parsed = tf.io.parse_tensor(stored.SerializeToString(), tf.as_dtype(stored.dtype))
    assert (parsed.dtype.name, parsed.numpy().astype(float).tolist()) == (name, tensor.double().tolist())


def test_tensorflows_graphs_and_messages(tmp_path):
    graph = tf.function(lambda x: x + 1).get_concrete_function(tf.TensorSpec([2])).graph
    with SummaryWriter(tmp_path) as writer:
        writer.add_graph(graph)
        writer.add_summary(tf.compat.v1.Summary(value=[{"tag": "a", "simple_value": 2}]), 1)
    assert python_reader(tmp_path).Graph(".").node[0].name == "x"
    assert python_series(tmp_path) == {(".", "a"): [(1, 2)]}


def test_a_module_without_torchs_exporter_says_what_is_needed(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard._pytorch_graph", None)
    with pytest.raises(tfwire.TfwireError, match="pip install tensorboard"):
        SummaryWriter(tmp_path).add_graph(MODEL, torch.ones(1, 2))


def test_figures_of_different_sizes_and_closing(tmp_path):
    kept, closed = pyplot.figure(figsize=(1, 2)), pyplot.figure(figsize=(2, 1))
    canvas, writer = kept.canvas, SummaryWriter(tmp_path)
    writer.add_figure("both", [kept, closed], close=False)
    writer.add_figure("one", closed)
    assert (pyplot.get_fignums(), kept.canvas) == ([kept.number], canvas)
    pyplot.close(kept)
    image = list(tfwire.read_events(tmp_path))[1].summary.value[0].image
    assert (image.width, image.height) == (400, 200)
