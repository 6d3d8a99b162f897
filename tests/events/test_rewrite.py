import random

import pytest

import tfwire
from tests import logs
from tests.events.arbitrary import Encoder, scalars_in
from tests.logs import points
from tfwire.events.rewrite import changes
from tfwire.events.rewrite import logs as rewriting
from tfwire.files import local
from tfwire.protos import Event, GraphDef, Summary


@pytest.fixture
def source(tmp_path):
    for run in "ab":
        events = [Event(graph_def=GraphDef(version=1).SerializeToString()), logs.hparams(lr=1), logs.image("pic", 2)]
        logs.write(tmp_path / "in" / run, [*events, *logs.curve("loss", range(5)), *logs.curve("grad/w", range(5))])
    return tmp_path / "in"


def test_with_no_option_it_copies_every_intact_record(source, tmp_path):
    file = source / "a" / logs.NAME
    clean = file.read_bytes()
    file.write_bytes(clean[:40] + b"garbage" + clean[40:] + logs.records([b"\x0f"]) + clean[:20])
    with pytest.warns(tfwire.DamageWarning):
        result = tfwire.rewrite_logs(source, tmp_path / "out")
    assert [(tmp_path / "out" / run / logs.NAME).read_bytes() for run in "ab"] == [clean, clean]
    assert (result.damaged_bytes, result.bytes_before - result.bytes_after, result.removed) == (44, 44, {})


@pytest.mark.parametrize("seed", range(30))
def test_edits_equal_the_same_edits_by_the_protobuf_runtime(seed, tmp_path, chunking, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(changes, "_LARGE_TAIL", [1, 20, 1 << 14][seed % 3])
    monkeypatch.setattr(local, "_WRITE_BYTES", 997)
    encoder, expected = Encoder(rng, rng.choice([0, 0.2])), []
    for shift, run in enumerate("ab"):
        payloads = [encoder.event() + bytes([0x10, step]) for step in range(15)]
        payloads += [logs.scalar(tag, 1).SerializeToString() for tag in ("loss", "a/b")]
        logs.write(tmp_path / "in" / run, payloads)
        for event in [logs.VERSION, *map(Event.FromString, payloads)]:
            values, had = event.summary.value, len(event.summary.value)
            for index in reversed(range(had)):
                if (tag := values[index].tag or values[index].node_name) == "loss":
                    del values[index]
                elif tag == "a/b":
                    values[index].tag = "c/" + "b" * 200
            event.step += 0 if event.HasField("file_version") else shift * 1000
            expected += [event] if values or not had else []
    chunking(rng.choice([1 << 20, 3001]), 2)
    options = {"drop": "loss", "rename": {"a/*": "c/*" + "b" * 199}, "merge": True, "offset": 1000}
    tfwire.rewrite_logs(tmp_path / "in", tmp_path / "out", **options)
    found = list(tfwire.read_events(tmp_path / "out"))
    assert [event.SerializeToString() for event in found] == [event.SerializeToString() for event in expected]


@pytest.mark.parametrize("longer", [1, 127, 20_000])
def test_renaming_there_and_back_gives_the_same_bytes(longer, tmp_path):
    # Lengths on both sides of each size at which a varint grows, or checksums are taken another way.
    sizes = [*range(300), *range(16_250, 16_450)]
    file = logs.write(tmp_path / "in", [logs.image("a", size, bytes(size)) for size in sizes])
    tfwire.rewrite_logs(file, tmp_path / "there", rename={"a": "a" * (1 + longer)})
    events = [logs.image("a" * (1 + longer), size, bytes(size)) for size in sizes]
    assert (tmp_path / "there" / logs.NAME).read_bytes() == logs.records([logs.VERSION, *events])
    tfwire.rewrite_logs(tmp_path / "there", tmp_path / "back", rename={"a*": "a"})
    assert (tmp_path / "back" / logs.NAME).read_bytes() == file.read_bytes()


def test_a_tag_that_is_stored_twice_leaves_no_old_name(tmp_path):
    value = logs.delimited(1, b"secret") + b"\x15\0\0\0\0" + logs.delimited(1, b"secret")
    logs.write(tmp_path / "in", [logs.delimited(5, logs.delimited(1, value))])
    tfwire.rewrite_logs(tmp_path / "in", tmp_path / "out", rename={"secret": "x"})
    assert points(tfwire.read_scalars(tmp_path / "out")) == [("x", 0, 0.0)]
    assert b"secret" not in (tmp_path / "out" / logs.NAME).read_bytes()


def test_an_offset_moves_events_that_have_no_summary(tmp_path):
    for run in "ab":
        logs.write(tmp_path / "in" / run, [Event(graph_def=b""), Event(step=3, session_log={})])
    tfwire.rewrite_logs(tmp_path / "in", tmp_path / "out", merge=True, offset=-3)
    assert [event.step for event in tfwire.read_events(tmp_path / "out")] == [0, 0, 3, 0, -3, 0]


@pytest.mark.parametrize("seed", range(6))
def test_the_survivors_read_as_they_did(seed, tmp_path, chunking):
    rng = random.Random(seed)
    events = [logs.tensor(tag, 0, 1.0) for tag in "xy"]
    events += [logs.tensor(rng.choice("xy"), step + rng.choice([0, 0, -4]), 2.0, None) for step in range(1, 60)]
    logs.write(tmp_path / "in", events)
    chunking(rng.choice([1 << 20, 300]))
    tfwire.rewrite_logs(tmp_path / "in", tmp_path / "out", latest=True, steps=(10, 50), every=3)
    chosen = scalars_in(tfwire.read_scalars(tmp_path / "in", latest=True, steps=(10, 50)))
    for tag in "xy":
        own = [row for row in chosen if row[1] == tag]
        assert scalars_in(tfwire.read_scalars(tmp_path / "out", tags=tag)) == [*own[:-1:3], own[-1]]
    described = [
        v.tag for event in tfwire.read_events(tmp_path / "out") for v in event.summary.value if v.HasField("metadata")
    ]
    assert sorted(described) == ["x", "y"]


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"drop": ["images", "grad/*", "graphs"]}, {"scalars": 10, "hparams": 2}),
        ({"keep": ["scalars", "kind:graphs"], "drop": "tag:loss"}, {"scalars": 10, "graphs": 2}),
        ({"keep": "pic", "runs": "a"}, {"images": 1}),
        ({"steps": (1, None), "every": 2}, {"scalars": 12, "images": 2, "hparams": 2, "graphs": 2}),
    ],
)
def test_what_is_kept(source, tmp_path, options, kept):
    assert tfwire.rewrite_logs(source, tmp_path / "out", **options).kept == kept
    assert tfwire.rewrite_logs(tmp_path / "out", tmp_path / "again").kept == kept


def test_merging_in_the_order_given_with_steps_that_go_on(source, tmp_path):
    logs.write(source / "b", [logs.scalar("loss", 9, 0.5)], logs.NAME + ".2")
    tfwire.rewrite_logs([source / "b", source / "a"], tmp_path / "out", merge=True, offset="auto")
    table = tfwire.read_scalars(tmp_path / "out", tags="loss")
    assert points(table, "run", "step")[4:7] == [(".", 4), (".", 9), (".", 10)]


def test_a_renamed_file_gets_a_name_that_tensorboard_finds(tmp_path):
    tfwire.rewrite_logs(logs.write(tmp_path, [], "run.bin"), tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["events.out.tfevents.run.bin"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": "lose"}, "no tag matches 'lose'; closest: 'loss'"),
        ({"rename": {"nope": "x"}}, "no tag matches 'nope'"),
        ({"keep": "kind:pictures"}, "unknown kind"),
        ({"drop": "text"}, "both a kind and a tag"),
        ({"offset": 5}, "needs --merge"),
        ({"offset": 2**63, "merge": True}, "do not fit in 64 bits"),
    ],
)
def test_a_mistake_leaves_no_output(source, tmp_path, options, message):
    logs.write(source / "c", [logs.event(1, Summary.Value(tag="text", simple_value=1))])
    with pytest.raises(tfwire.TfwireError, match=message):
        tfwire.rewrite_logs(source, tmp_path / "out", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.posix
def test_a_link_does_not_hide_an_input(source, tmp_path):
    (tmp_path / "link").symlink_to(source)
    with pytest.raises(tfwire.TfwireError, match="would replace the input"):
        tfwire.rewrite_logs(source, tmp_path / "link" / "a", overwrite=True)


@pytest.mark.posix
def test_no_output_goes_where_the_input_reaches_through_a_link(source, tmp_path):
    for folder, link in [("first", source / "link"), ("second", tmp_path / "first" / "onward")]:
        (tmp_path / folder).mkdir()
        link.symlink_to(tmp_path / folder)
        with pytest.raises(tfwire.TfwireError, match="lies inside the input"):
            tfwire.rewrite_logs(source, tmp_path / folder / "deeper" / "out")


def test_only_earlier_output_is_ever_replaced(source, tmp_path):
    for target in (source, tmp_path):
        with pytest.raises(tfwire.TfwireError, match="would replace the input"):
            tfwire.rewrite_logs(source, target, overwrite=True)
    tfwire.rewrite_logs(source, out := tmp_path / "out")
    with pytest.raises(FileExistsError, match="--force"):
        tfwire.rewrite_logs(source, out)
    tfwire.rewrite_logs(source, out, runs="a", overwrite=True)
    assert list(tfwire.list_runs(out)) == ["a"]
    (out / "thesis.tex").touch()
    with pytest.raises(FileExistsError, match=r"would delete .*thesis\.tex"):
        tfwire.rewrite_logs(source, out, overwrite=True)


def test_runs_that_the_filter_leaves_out_are_inputs_too(source):
    before = (source / "b" / logs.NAME).read_bytes()
    with pytest.raises(tfwire.TfwireError, match="would replace the input"):
        tfwire.rewrite_logs(source, source / "b", runs="a", drop="loss", overwrite=True)
    assert (source / "b" / logs.NAME).read_bytes() == before


def test_an_output_inside_the_input_is_refused(source):
    with pytest.raises(tfwire.TfwireError, match="lies inside the input"):
        tfwire.rewrite_logs(source, source / "clean")
    assert list(tfwire.list_runs(source)) == ["a", "b"]


@pytest.mark.parametrize("name", ["tfevents_backup.tar.gz", logs.NAME + ".gz"])
def test_an_archive_is_no_event_file_whatever_its_name(name, source, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_bytes(b"\x1f\x8b" + bytes(50))
    with pytest.raises(FileExistsError, match="would delete"):
        tfwire.rewrite_logs(source, tmp_path / "out", overwrite=True)
    assert [path.name for path in (tmp_path / "out").iterdir()] == [name]


def test_thinning_keeps_the_last_value(source, tmp_path, chunking):
    chunking(100)
    tfwire.rewrite_logs(source, tmp_path / "out", every=3)
    assert tfwire.read_scalars(tmp_path / "out", tags="loss")["step"].to_pylist() == [0, 3, 4] * 2


def test_an_automatic_offset_goes_by_the_values_that_stay(tmp_path):
    for run in "ab":
        logs.write(tmp_path / "in" / run, [*logs.curve("x", [0, 1, 8, 2, 3, 30]), logs.scalar("by_tokens", 9)])
    options = {"keep": "x", "steps": (0, 20), "latest": True}
    tfwire.rewrite_logs(tmp_path / "in", tmp_path / "out", merge=True, offset="auto", **options)
    assert tfwire.read_scalars(tmp_path / "out")["step"].to_pylist() == [*range(8)]


def test_a_file_that_vanishes_between_the_two_scans_misaligns_no_other(source, tmp_path, monkeypatch):
    gone = logs.write(source / "0", logs.curve("loss", [0]))
    make_plan = rewriting.make_plan
    monkeypatch.setattr(rewriting, "make_plan", lambda *given: (make_plan(*given), gone.unlink())[0])
    with pytest.warns(tfwire.DamageWarning, match="unreadable"):
        tfwire.rewrite_logs(source, tmp_path / "out", every=3)
    assert tfwire.read_scalars(tmp_path / "out", tags="loss")["step"].to_pylist() == [0, 3, 4] * 2
