"""What must hold on every store, through the store's real client."""

import gzip
import json
import pickle
import subprocess
import sys

import fsspec
import numpy as np
import pytest
import safetensors.numpy

import tfwire
from tests import logs
from tfwire.errors import AccessError, MissingFileError
from tfwire.files import locate
from tfwire.records import chunks

BUCKETS = ["amazon", "google", "azure"]
STORES = [*BUCKETS, "hub", "sftp", "ftp"]
LOG = logs.records([logs.VERSION, *logs.curve("x", range(300))])
RUNS = ["a", "a/b[1]", "c d"]


@pytest.fixture
def store(request):
    return request.getfixturevalue(request.param)


def on(stores):
    return pytest.mark.parametrize("store", stores, indirect=True)


def fill(store):
    for run in RUNS:
        store.put(f"logs/{run}/{logs.NAME}", LOG)
    # A neighbour whose name starts the same.
    store.put(f"logs2/{logs.NAME}", LOG)
    return f"{store.url}/logs"


def curves(url):
    table = tfwire.read_scalars(url, strict=True).to_pydict()
    return {
        run: [step for name, step in zip(table["run"], table["step"], strict=True) if name == run]
        for run in table["run"]
    }


def weights(value):
    return safetensors.numpy.save({name: np.full(1000, value, "f4") for name in "ab"})


@on(STORES)
def test_reading_in_many_ranges(store, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 3000)
    assert curves(fill(store)) == {run: list(range(300)) for run in RUNS}


@on(STORES)
def test_writing_files_and_folders_and_replacing_them(store, cli):
    source, tensors = fill(store), {"w": np.arange(12.0)}
    before = store.names()
    for force in ([], ["--force"]):
        assert cli("rewrite", source, "--run", "c d", "-o", f"{store.url}/out/copy", *force).status == 0
        assert cli("export", source, "-o", f"{store.url}/out/all.csv", *force).status == 0
        tfwire.save_checkpoint(f"{store.url}/out/m", tensors, overwrite=bool(force))
    assert curves(f"{store.url}/out/copy") == {"c d": list(range(300))}
    assert locate(f"{store.url}/out/all.csv").read().decode() == cli("export", source).out
    np.testing.assert_equal(tfwire.open_checkpoint(f"{store.url}/out/m").load(), tensors)
    made = ["all.csv", f"copy/c d/{logs.NAME}", "m.data-00000-of-00001", "m.index"]
    assert store.names() == before + [f"out/{name}" for name in made]
    assert "exists already" in cli("export", source, "-o", f"{store.url}/out/all.csv").err


@on(STORES)
def test_the_writer(store):
    with tfwire.SummaryWriter(url := f"{store.url}/new/run") as writer:
        writer.add_scalar("x", 1, 1)
        writer.add_scalars("y", {"a": 1, "b": 2}, 2)
    assert curves(url) == {".": [1], "y_a": [2], "y_b": [2]}


@on(BUCKETS)
def test_what_an_exit_handler_logs_is_not_lost_in_silence(store):
    program = """
import atexit, json, sys, tfwire
writer = tfwire.SummaryWriter(sys.argv[1], storage_options=json.loads(sys.argv[2]))
writer.add_scalar("x", 1, 1)
atexit.register(writer.add_scalar, "x", 2, 2)
"""
    url = f"{store.url}/run"
    options = fsspec.config.conf.get({"az": "abfs"}.get(scheme := url.partition(":")[0], scheme), {})
    command = [sys.executable, "-c", program, url, json.dumps(options)]
    warned = b"could not be published" in subprocess.run(command, check=True, capture_output=True, timeout=120).stderr
    # Azure's client uploads through a thread pool, and Python stops those before it runs exit handlers.
    assert curves(url) == {".": [1] if warned and scheme == "az" else [1, 2]}


@on(STORES)
def test_a_replaced_file_of_the_same_size_is_noticed(store):
    store.put("m.safetensors", weights(1))
    checkpoint = tfwire.open_checkpoint(url := f"{store.url}/m.safetensors")
    assert checkpoint["a"][0] == tfwire.load_variable(url, "a")[0] == 1
    store.put("m.safetensors", weights(2))
    with pytest.raises(AccessError, match="was changed"):
        checkpoint["b"]
    assert tfwire.load_variable(url, "a")[0] == 2


@on(STORES)
def test_a_listing_and_a_lookup_agree_on_the_version(store):
    folder = locate(fill(store)) / "c d"
    assert folder.walk() == folder.listdir() == [(folder / logs.NAME).stat()]
    assert folder.walk()[0].version is not None


@on(STORES)
def test_listed_files_open_by_their_names_and_show_no_password(store):
    (name,) = tfwire.list_runs(fill(store))["a"]
    assert name == f"{store.url}/logs/a/{logs.NAME}".replace("user:secret@", "")


@on(BUCKETS)
@pytest.mark.parametrize("marker", ["exp/checkpoint/", "exp/checkpoint"])
def test_a_folder_marker_is_no_file(store, marker):
    tfwire.save_checkpoint(f"{store.url}/exp/m", {"w": np.zeros(1)})
    tfwire.save_checkpoint(f"{store.url}/exp/checkpoint/m", {"w": np.ones(1)})
    store.put(marker, b"")
    for ending in ("/", ""):
        assert tfwire.open_checkpoint(f"{store.url}/exp/checkpoint{ending}")["w"] == 1
    assert tfwire.open_checkpoint(f"{store.url}/exp")["w"] == 0
    for folder, count in (("exp", 4), ("exp/checkpoint", 2)):
        assert len(locate(f"{store.url}/{folder}").walk()) == count


@on(BUCKETS)
def test_a_slash_means_the_folder_where_a_file_has_its_name(store):
    tfwire.save_checkpoint(f"{store.url}/exp/m", {"w": np.zeros(1)})
    tfwire.save_checkpoint(f"{store.url}/exp/checkpoint/m", {"w": np.ones(1)})
    store.put("exp/checkpoint", b'model_checkpoint_path: "m"')
    assert [tfwire.open_checkpoint(f"{store.url}/exp/checkpoint{end}")["w"] for end in ("", "/")] == [0, 1]


@on([*BUCKETS, "hub"])
def test_a_mistyped_bucket_is_named_and_not_created(store, cli, tmp_path):
    logs.write(tmp_path, logs.curve("x", [1]))
    for command in (["export", tmp_path, "-o", f"{store.url}x/a.csv"], ["rewrite", tmp_path, "-o", f"{store.url}x/a"]):
        status, _, err = cli(*command)
        assert status and "does not exist" in err and "partial" not in err and err.count("\n") == 1
    with pytest.raises(AccessError, match="does not exist"):
        tfwire.SummaryWriter(f"{store.url}x/run")
    with pytest.raises(MissingFileError):
        locate(f"{store.url}x").stat()


@pytest.mark.parametrize(
    ("store", "spelling"),
    [("amazon", "s3a:"), ("google", "gcs:"), ("azure", "abfs:"), ("amazon", "simplecache::s3:")],
    indirect=["store"],
)
def test_another_spelling_of_the_input_is_no_output(store, spelling, cli):
    source = fill(store)
    before = store.names()
    status, _, err = cli("rewrite", source, "-o", spelling + source.partition(":")[2], "--force")
    assert status and "the input" in err and store.names() == before


@on(["google", "azure"])
def test_a_gzip_encoded_object_is_read_whole(store, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 3000)
    store.put(f"logs/{logs.NAME}", gzip.compress(LOG), "gzip")
    store.put("m.safetensors", gzip.compress(weights(1)), "gzip")
    assert curves(f"{store.url}/logs") == {".": list(range(300))}
    assert tfwire.open_checkpoint(f"{store.url}/m.safetensors")["b"].sum() == 1000
    (entry,) = pickle.loads(pickle.dumps(locate(f"{store.url}/logs").walk()))
    with entry.location.open() as reader:
        assert reader.read(entry.size - 5, 5) == LOG[-5:]


def test_a_key_that_leads_out_of_its_folder_is_refused(google, cli, tmp_path):
    google.put(f"logs/../../{logs.NAME}", LOG)
    google.put(f"logs/a/{logs.NAME}", LOG)
    assert "'..'" in cli("rewrite", f"{google.url}/logs", "-o", tmp_path / "x" / "y" / "out").err
    assert [file.parent.name for file in tmp_path.rglob(logs.NAME)] in ([], ["a"])


def test_through_a_cache(amazon, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 3000)
    assert curves(f"simplecache::{fill(amazon)}") == {run: list(range(300)) for run in RUNS}


def listings(hub):
    count = sum(path.startswith("/api/") for _, path in hub.server.requests)
    hub.server.requests.clear()
    return count


def test_the_hub_sends_only_the_tensors_asked_for_and_is_not_listed_for_each(hub):
    tensors = {f"w{number}": np.full(1000, number, "f4") for number in range(20)}
    hub.put("m.safetensors", data := safetensors.numpy.save(tensors))
    checkpoint = tfwire.open_checkpoint("hf://models/user/model@main/m.safetensors")
    listings(hub)
    np.testing.assert_equal({name: checkpoint[name] for name in tensors}, tensors)
    assert hub.server.sent < 1.1 * len(data) and listings(hub) == 0


def test_following_the_hub_stays_far_below_its_limit(hub, monkeypatch):
    class Enough(Exception):
        pass

    def sleep(seconds):
        slept.append(seconds)
        hub.put(f"logs/a/{logs.NAME}.{len(slept)}", logs.records([logs.VERSION, *logs.curve("y", [1])]))
        if sum(slept) >= 300:
            raise Enough

    slept, rows = [], 0
    batches = tfwire.follow_scalars(fill(hub))
    monkeypatch.setattr("time.sleep", sleep)
    with pytest.raises(Enough):
        for table in batches:
            rows += len(table)
    assert rows == 900 + len(slept) - 1 and listings(hub) < 50


@pytest.mark.posix
def test_sftp_links_are_followed_once_and_a_forbidden_folder_is_named(sftp):
    url = fill(sftp)
    sftp.put(f"logs/forbidden/{logs.NAME}", LOG)
    for name, target in {"other": "../logs2", "loop": ".", "again": "a", "broken": "nothing"}.items():
        (sftp.server / "logs" / name).symlink_to(target)
    with pytest.warns(tfwire.errors.TfwireWarning, match="forbidden"):
        assert set(tfwire.read_scalars(url)["run"].to_pylist()) == {*RUNS, "other"}
    with pytest.raises(tfwire.TfwireError, match="forbidden"):
        curves(url)
