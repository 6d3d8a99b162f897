"""What TensorFlow, torch and tensorboardX were given is what tfwire reads, and TensorBoard loads what it rewrites."""

import io
import wave

import numpy as np
import pytest
import tensorboardX
import tensorflow as tf
from PIL import Image
from tensorboard.plugins.hparams import api as hp
from torch.utils.tensorboard import SummaryWriter

import tfwire
from tests.logs import points
from tests.peers.tensorboard_readers import python_series, rust_counts, rust_series

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (2, 4, 6, 3), np.uint8)
SOUND = RNG.uniform(-1, 1, (1, 80, 1)).astype(np.float32)
WEIGHTS = RNG.normal(size=500).astype(np.float32)
SETTINGS = {"lr": 0.01, "layers": 3, "optimizer": "adam"}
LOSS = [(step, float(np.float32(1 / (step + 1)))) for step in range(20)]


def write_tf2(folder):
    with tf.summary.create_file_writer(str(folder)).as_default():
        hp.hparams(SETTINGS)
        for step, value in LOSS:
            tf.summary.scalar("loss", value, step)
        tf.summary.histogram("weights", WEIGHTS, 3)
        tf.summary.image("pixels", PIXELS, 3)
        tf.summary.audio("sound", SOUND, 8000, 3)
        tf.summary.text("note", "héllo", 3)
        tf.summary.flush()


def write_tf1(folder):
    v1 = tf.compat.v1
    with v1.Graph().as_default() as graph, v1.Session() as session, v1.summary.FileWriter(str(folder)) as writer:
        loss = v1.placeholder(tf.float32, [], "fed")
        writer.add_graph(graph)
        # A tensor whose metadata the writer keeps only the first time.
        curve = v1.summary.tensor_summary(
            "loss", loss, summary_metadata=v1.SummaryMetadata(plugin_data={"plugin_name": "scalars"})
        )
        for step, value in LOSS:
            writer.add_summary(session.run(curve, {loss: value}), step)
        others = [v1.summary.histogram("weights", WEIGHTS), v1.summary.image("pixels", PIXELS)]
        others += [v1.summary.audio("sound", SOUND, 8000), v1.summary.text("note", tf.constant("héllo"))]
        writer.add_summary(session.run(v1.summary.merge(others)), 3)


def write_like_torch(writer_class):
    def write(folder):
        with writer_class(str(folder)) as writer:
            writer.add_hparams(SETTINGS, {})
            for step, value in LOSS:
                writer.add_scalar("loss", value, step)
            writer.add_histogram("weights", WEIGHTS, 3)
            for pixels in PIXELS:
                writer.add_image("pixels", pixels, 3, dataformats="HWC")
            writer.add_audio("sound", SOUND[0], 3, 8000)
            writer.add_text("note", "héllo", 3)
            writer.add_pr_curve("pr", np.array([0, 1, 1]), np.array([0.6, 0.2, 0.9]), 3, num_thresholds=3)
            writer.add_mesh("mesh", PIXELS[0].astype(np.float32), global_step=3)

    return write


WRITERS = {
    "tensorboardX": write_like_torch(tensorboardX.SummaryWriter),
    "tf1": write_tf1,
    "tf2": write_tf2,
    "torch": write_like_torch(SummaryWriter),
}


@pytest.fixture(scope="module")
def logdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    for run, write in WRITERS.items():
        write(folder / run)
    return folder


@pytest.mark.parametrize("run", WRITERS)
def test_the_contents_are_what_the_writer_was_given(logdir, run):
    assert points(tfwire.read_scalars(logdir, runs=run), "step", "value") == LOSS
    assert points(tfwire.read_text(logdir, runs=run), "step", "text") == [(3, "héllo")]

    ((edges, counts, count),) = points(tfwire.read_histograms(logdir, runs=run), "edges", "counts", "count")
    assert (edges[0], edges[-1], count) == (WEIGHTS.min(), WEIGHTS.max(), 500)
    assert np.histogram(WEIGHTS.astype(float), edges)[0].tolist() == counts

    images = tfwire.read_images(logdir, runs=run)
    assert np.array_equal([Image.open(io.BytesIO(data)) for data in images["data"].to_pylist()], PIXELS)
    assert set(points(images, "width", "height", "content_type")) == {(6, 4, "image/png")}

    ((rate, frames, data),) = points(tfwire.read_audio(logdir, runs=run), "sample_rate", "frames", "data")
    with wave.open(io.BytesIO(data)) as clip:
        np.testing.assert_allclose(np.frombuffer(clip.readframes(80), "<i2") / 32768, SOUND.ravel(), atol=1e-4)
    assert (rate, frames) == (8000, 80)


@pytest.mark.parametrize("run", ["torch", "tensorboardX"])
def test_pr_curves_and_meshes(logdir, run):
    curves = tfwire.read_pr_curves(logdir, runs=run)
    assert points(curves, "thresholds", "true_positives", "false_positives") == [([0, 0.5, 1], [2, 1, 0], [1, 1, 0])]
    vertices = tfwire.read_tensors(logdir, runs=run).to_pylist()[0]
    assert (vertices["plugin"], vertices["shape"], vertices["values"]) == (
        "mesh",
        [4, 6, 3],
        PIXELS[0].ravel().tolist(),
    )


def test_hyperparameters_reach_their_runs(logdir):
    table = tfwire.join_hparams(tfwire.read_scalars(logdir, steps=(0, 0)), tfwire.read_hparams(logdir))
    found = {run: settings for run, *settings in points(table, "run", *SETTINGS)}
    assert found == {run: [None] * 3 if run == "tf1" else list(SETTINGS.values()) for run in WRITERS}


def test_the_graph(logdir):
    assert [node.name for node in tfwire.read_graphs(logdir)["tf1"].node] == ["fed"]


def latest_series(logdir):
    found = {}
    for run, tag, step, value in points(tfwire.read_scalars(logdir, latest=True), "run", "tag", "step", "value"):
        found.setdefault((run, tag), []).append((step, value))
    return found


def test_after_real_resumes_latest_is_what_the_rust_loader_shows(tmp_path):
    for attempt, steps in enumerate([range(50), range(30, 90), range(89, 95), range(10, 70)]):
        with SummaryWriter(str(tmp_path), filename_suffix=f".{attempt}") as writer:
            for step in steps:
                writer.add_scalar("loss", attempt, step)
                if step % 30 == 0:
                    writer.add_scalar("val", attempt, step)
        # The loader goes by the order of the names, in which the writer's counter may have gone from 9 to 10.
        next(tmp_path.glob(f"*.*.*.*.*.*.{attempt}")).rename(tmp_path / f"events.out.tfevents.{attempt}")
    assert latest_series(tmp_path) == rust_series(tmp_path)


def test_torch_ranks_and_purge_step(tmp_path):
    for purge_step, steps in [(None, range(9)), (5, range(5, 7))]:
        ranks = [SummaryWriter(str(tmp_path), purge_step=purge_step) for _ in range(3)]
        for step in steps:
            for rank, writer in enumerate(ranks):
                writer.add_scalar("loss", rank + 10 * bool(purge_step), step)
        for writer in ranks:
            writer.close()
    expected = [(step, rank + 10 * (step >= 5)) for step in range(7) for rank in range(3)]
    assert sorted(latest_series(tmp_path)[".", "loss"]) == expected


@pytest.mark.parametrize("series", [python_series, rust_series])
def test_tensorboard_loads_rewritten_logs(logdir, tmp_path, series):
    tfwire.rewrite_logs(logdir, tmp_path / "cut", steps=(5, None), every=2, rename={"loss": "train/loss"})
    assert series(tmp_path / "cut") == {(run, "train/loss"): LOSS[5::2] for run in WRITERS}
    tfwire.rewrite_logs([logdir / "tf1", logdir / "tf2"], tmp_path / "one", keep="loss", merge=True, offset="auto")
    assert series(tmp_path / "one") == {(".", "loss"): LOSS + [(step + 20, value) for step, value in LOSS]}


def test_dropping_a_kind_leaves_the_others_as_tensorboard_saw_them(logdir, tmp_path):
    tfwire.rewrite_logs(logdir, tmp_path / "out", drop="images")
    before = rust_counts(logdir)
    assert (
        rust_counts(tmp_path / "out") == {key: count for key, count in before.items() if key[0] != "images"} != before
    )


@pytest.mark.parametrize("series", [python_series, rust_series])
def test_tensorboard_loads_repaired_logs(logdir, tmp_path, series):
    (file,) = (logdir / "tf2").iterdir()
    data = file.read_bytes()
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / file.name).write_bytes(data[:20] + bytes(7) + data[20:-5])
    assert series(tmp_path / "in") == {}
    with pytest.warns(tfwire.DamageWarning):
        tfwire.rewrite_logs(tmp_path / "in", tmp_path / "out")
    assert series(tmp_path / "out") == {(".", "loss"): LOSS}
