import io
import json
import random
import wave
from collections import Counter

import numpy as np
import pytest

import tfwire
from tests import logs
from tests.logs import delimited, points
from tfwire.events.decode.contents import CONTENTS
from tfwire.events.kinds import Kind
from tfwire.events.points import Located
from tfwire.events.reader import LogReader
from tfwire.protos import Event, GraphDef, HistogramProto, MetaGraphDef, Summary, TensorProto


@pytest.mark.filterwarnings("ignore::tfwire.DamageWarning")
@pytest.mark.parametrize("kind", ["histograms", "images", "audio", "text", "pr_curves"])
def test_the_counts_of_the_samples(samples, kind):
    expected = json.loads((samples / "events" / "expected.json").read_text())
    expected = {run: kinds[kind] for run, kinds in expected.items() if kind in kinds}
    assert Counter(getattr(tfwire, f"read_{kind}")(samples / "events")["run"].to_pylist()) == expected
    shown = Counter()
    for run, its_kind, count in points(tfwire.summarize_logs(samples / "events").series, "run", "kind", "count"):
        shown[run] += count * (its_kind == kind)
    assert +shown == expected


def test_both_histogram_encodings_share_a_schema(tmp_path):
    old = HistogramProto(min=0.5, max=2.5, num=7, sum=9, sum_squares=20)
    old.bucket_limit[:], old.bucket[:] = [0, 1, 2, 1.7e308], [0, 3, 0, 4]
    touching, apart = [[0.5, 1, 3], [1, 2, 0], [2, 2.5, 4]], [[0.5, 1, 3], [2, 2.5, 4]]
    events = [logs.tensor("new", 1, np.array(rows), "histograms") for rows in (touching, apart)]
    logs.write(tmp_path, [logs.event(1, Summary.Value(tag="old", histo=old)), *events])
    table = tfwire.read_histograms(tmp_path)
    assert points(table, "edges", "counts", "count") == [([0.5, 1, 2, 2.5], [3, 0, 4], 7)] * 3
    assert points(table, "min", "max", "sum", "sum_squares")[:2] == [(0.5, 2.5, 9, 20), (None,) * 4]


def test_a_row_for_each_image(tmp_path):
    logs.write(tmp_path, [logs.image("old", 1), logs.tensor("new", 2, [b"3", b"2", b"GIF89a", b"?\0"], "images")])
    assert points(tfwire.read_images(tmp_path), "tag", "index", "width", "height", "content_type", "data") == [
        ("old", 0, 3, 2, "image/png", b"\x89PNG fake"),
        ("new", 0, 3, 2, "image/gif", b"GIF89a"),
        ("new", 1, 3, 2, "application/octet-stream", b"?\0"),
    ]


def test_a_clip_in_a_tensor_is_described_from_its_header(tmp_path):
    with wave.open(file := io.BytesIO(), "wb") as clip:
        clip.setparams((2, 2, 8000, 0, "NONE", ""))
        clip.writeframes(bytes(40))
    logs.write(tmp_path, [logs.tensor("a", 1, [[file.getvalue(), b"hi"], [b"junk", b""]], "audio")])
    found = points(tfwire.read_audio(tmp_path), "sample_rate", "channels", "frames", "label", "data")
    assert found == [(8000, 2, 10, "hi", file.getvalue()), (None, None, None, "", b"junk")]


def test_text_of_each_rank(tmp_path):
    logs.write(tmp_path, [logs.tensor("t", 1, text, "text") for text in ("é", ["one"], [["a", "b"], ["c", "d"]])])
    assert points(tfwire.read_text(tmp_path), "text", "shape", "cells") == [
        ("é", [], None),
        ("one", [1], None),
        ("a | b\nc | d", [2, 2], ["a", "b", "c", "d"]),
    ]


def test_pr_curves(tmp_path):
    logs.write(tmp_path, [logs.tensor("pr", 1, np.arange(18, dtype="f4").reshape(6, 3), "pr_curves")])
    found = points(tfwire.read_pr_curves(tmp_path), "thresholds", "true_positives", "false_negatives", "recall")
    assert found == [([0, 0.5, 1], [0, 1, 2], [9, 10, 11], [15, 16, 17])]


def test_nothing_is_out_of_reach(tmp_path):
    huge = TensorProto(dtype="DT_FLOAT", tensor_shape=tfwire.to_shape_proto([2**24, 3]), float_val=[1])
    events = [
        logs.tensor("own", 1, np.eye(2), "my_plugin"),
        logs.tensor("own", 2, [1j], None),
        logs.tensor("not one number", 3, [1, 2], "scalars"),
        logs.event(4, Summary.Value(tag="huge", tensor=huge, metadata=logs.described("histograms"))),
        logs.event(5, Summary.Value(tag="empty")),
    ]
    logs.write(tmp_path, [*events, logs.scalar("x", 6)])
    table = tfwire.read_tensors(tmp_path)
    assert points(table, "plugin", "dtype", "shape", "values") == [
        ("my_plugin", "float64", [2, 2], [1, 0, 0, 1]),
        ("my_plugin", "complex128", [1], None),
        ("scalars", "int64", [2], [1, 2]),
        ("histograms", "float32", [2**24, 3], None),
        ("", None, None, None),
    ]
    assert tfwire.to_numpy(TensorProto.FromString(table["tensor"][1].as_py())).tolist() == [1j]


def test_a_value_that_contradicts_itself_is_reported_and_the_rest_read(tmp_path):
    bad, good = (logs.tensor("h", step, np.ones((2, 3)), "histograms") for step in (1, 2))
    bad.summary.value[0].tensor.tensor_content = b"short"
    logs.write(tmp_path, [bad, good])
    with pytest.warns(tfwire.DamageWarning, match="not a valid value of 'h': tensor_content has 5 bytes"):
        assert tfwire.read_histograms(tmp_path)["step"].to_pylist() == [2]


def test_each_runs_last_graph(tmp_path):
    graphs = [GraphDef(node=[{"name": name}]) for name in "abc"]
    meta = Event(meta_graph_def=MetaGraphDef(graph_def=graphs[2]).SerializeToString())
    logs.write(tmp_path / "both", [*(Event(graph_def=graph.SerializeToString()) for graph in graphs[:2]), meta])
    logs.write(tmp_path / "meta", [meta])
    logs.write(tmp_path / "none", [])
    assert tfwire.read_graphs(tmp_path) == {"both": graphs[1], "meta": graphs[2]}


def test_the_overview_measures_each_series(tmp_path, chunking):
    chunking(500)
    numbers = [*range(31), np.nan]
    file = logs.write(tmp_path, [*(logs.scalar("x", n, v) for n, v in enumerate(numbers)), logs.image("pic", 7)])
    picture, curve = tfwire.summarize_logs(tmp_path).series.to_pylist()
    assert [curve[name] for name in ("count", "first_step", "last_step", "min", "max")] == [32, 0, 31, 0, 30]
    np.testing.assert_equal([curve["last"], *curve["trend"]], [np.nan, *np.arange(0.5, 30, 2), np.nan])
    assert (picture["kind"], picture["count"], picture["last"]) == ("images", 1, None)
    assert picture["bytes"] + curve["bytes"] == file.stat().st_size - len(logs.records([logs.VERSION]))


def buckets_one_by_one(histogram):
    filled = [index for index, count in enumerate(histogram.bucket) if count]
    if not filled:
        return [], []
    limits = histogram.bucket_limit[filled[0] : filled[-1] + 1]
    edges = [min(histogram.min, limits[0]), *limits]
    edges[-1] = histogram.max if histogram.max >= edges[-2] else edges[-1]
    return edges, histogram.bucket[filled[0] : filled[-1] + 1]


@pytest.mark.parametrize("seed", range(12))
def test_histograms_and_images_in_any_mix_of_forms(seed, tmp_path):
    rng, events, histograms, images = random.Random(seed), [], [], []
    for form in rng.choices(rng.sample(["histo", "pieces", "raw", "floats", "image", "strings", "padded"], 3), k=25):
        counts = rng.choices([0, 0, 1, 5], k=rng.randrange(5))
        edges, files = list(range(len(counts) + 1)), [rng.randbytes(size) for size in counts]
        if form in ("histo", "pieces"):
            old = HistogramProto(
                min=rng.choice([-1, 9]), max=rng.choice([-1, 9]), bucket_limit=edges[1:], bucket=counts
            )
            pieces = [HistogramProto(bucket_limit=[n + 1], bucket=[count]) for n, count in enumerate(counts)]
            pieces = [old] if form == "histo" else [HistogramProto(min=old.min, max=old.max), *pieces]
            value = b"".join(Summary.Value(tag="h", histo=piece).SerializeToString() for piece in pieces)
            events.append(delimited(5, delimited(1, value)))
            histograms.append(buckets_one_by_one(old))
        elif form in ("raw", "floats"):
            rows = np.array([edges[:-1], edges[1:], counts], "f8" if form == "raw" else "f4").T
            events.append(logs.tensor("h", 0, rows, "histograms"))
            histograms.append((edges if counts else [], counts))
        elif form == "image":
            events.append(logs.image("i", 0, b"".join(files)))
            images.append((0, 3, b"".join(files)))
        else:
            events.append(logs.tensor("i", 0, [b"640", b"480", *files], "images"))
            if form == "padded" and files:
                events[-1].summary.value[0].tensor.tensor_shape.dim[0].size += 1
                files.append(files[-1])
            images += [(index, 640, data) for index, data in enumerate(files)]
    logs.write(tmp_path, events)
    assert points(tfwire.read_histograms(tmp_path), "edges", "counts") == histograms
    assert points(tfwire.read_images(tmp_path), "index", "width", "data") == images


@pytest.mark.parametrize("histo", [HistogramProto(bucket=[1]).SerializeToString(), b"\x32\x01x\x3a\x01x", b"\x0f"])
def test_a_broken_old_histogram_is_reported(histo, tmp_path):
    logs.write(tmp_path, [delimited(5, delimited(1, delimited(5, histo)))])
    with pytest.warns(tfwire.DamageWarning, match="not a valid value"):
        assert len(tfwire.read_histograms(tmp_path)) == 0


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("histograms", {"histo": {}}),
        ("histograms", {"histo": {"bucket": [0], "bucket_limit": [1]}}),
        ("histograms", {"tensor": tfwire.to_tensor_proto(np.ones((0, 3)))}),
        ("images", {"image": {}}),
        ("audio", {"audio": {}}),
        ("text", {"tensor": tfwire.to_tensor_proto(np.empty((0, 2), object))}),
        ("pr_curves", {"tensor": tfwire.to_tensor_proto(np.ones((6, 0)))}),
        ("tensors", {"tensor": {}}),
    ],
)
def test_a_log_whose_only_value_is_empty(kind, value, tmp_path):
    logs.write(tmp_path / "in", [logs.event(1, Summary.Value(metadata=logs.described(kind), **value))])
    tfwire.rewrite_logs(tmp_path / "in", tmp_path / "out", rename={"": "tag"})
    for format in ("csv", "jsonl", "parquet"):
        assert tfwire.write_table(tfwire.scan_summaries(tmp_path / "out", kind), tmp_path / f"t.{format}") == 1


def test_the_overview_names_the_first_value_that_is_not_finite(tmp_path):
    series = {"a": [1, 2], "b": [1, -np.inf, np.nan], "c": [np.nan, 1], "d": [3]}
    events = [logs.scalar(tag, 10 * n, value) for tag, values in series.items() for n, value in enumerate(values)]
    logs.write(tmp_path, [*events, logs.image("i", 0)])
    found = points(tfwire.summarize_logs(tmp_path).series, "nonfinite_step", "nonfinite_value")
    assert repr(found) == "[(None, None), (10, -inf), (0, nan), (None, None), (None, None)]"


@pytest.mark.parametrize("size", [1 << 20, 150])
def test_values_of_every_kind_can_be_fetched_from_their_places(size, tmp_path, chunking):
    chunking(size, 2)
    for run in "ab":
        pair = [logs.image(tag, 0, f"{run}{tag}".encode()).summary.value[0] for tag in "pq"]
        events = [logs.tensor("t", step, f"{run}{step}", None if step else "text") for step in range(3)]
        events += [logs.tensor("m", step, [step], None if step else "mesh") for step in range(2)]
        logs.write(tmp_path / run, [*events, logs.event(5, *pair), logs.tensor("h", 1, np.ones((1, 3)), "histograms")])
    reader = LogReader(tmp_path, list(Kind))
    located = Located.join([batch.located() for batch in reader.batches()])
    for kind in (Kind.TEXT, Kind.IMAGES, Kind.TENSORS, Kind.HISTOGRAMS):
        whole, rows = tfwire.scan_summaries(tmp_path, str(kind)).read_all(), np.flatnonzero(located.points.kind == kind)
        for order in (np.arange(len(rows)), np.arange(len(rows))[::-1], np.array([1, 1])):
            (batch,) = reader.fetch(reader.event_files, located.select(rows[order]), reader.damage)
            columns = [column.to_pylist() for column in CONTENTS[kind].columns(batch)[1]]
            assert columns == [whole[name].take(order).to_pylist() for name in CONTENTS[kind].fields]
    logs.write(tmp_path / "a", [logs.tensor("t", 0, "xx", "text")])
    with pytest.raises(tfwire.DamagedFileError, match="replaced"):
        list(reader.fetch(reader.event_files, located.select(slice(1)), reader.damage))


@pytest.mark.parametrize(("kind", "shape"), [("text", [200]), ("images", [200]), ("audio", [100, 2])])
def test_a_long_string_that_repeats_to_fill_its_shape_is_refused(kind, shape, tmp_path):
    tensor = TensorProto(dtype="DT_STRING", tensor_shape=tfwire.to_shape_proto(shape), string_val=[b"1" * 10**6])
    logs.write(tmp_path, [logs.event(1, Summary.Value(tag="t", tensor=tensor, metadata=logs.described(kind)))])
    with pytest.warns(tfwire.DamageWarning, match="would repeat to 200,000,000 bytes"):
        assert not len(tfwire.scan_summaries(tmp_path, kind).read_all())
