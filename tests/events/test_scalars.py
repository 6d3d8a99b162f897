import json
import math
import multiprocessing
import os
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import pyarrow as pa
import pytest

import tfwire
from tests import logs
from tests.logs import points


@pytest.fixture
def sweep(tmp_path):
    for run in ("b", "a[1]", "a/sub", "."):
        logs.write(tmp_path / run, [*logs.curve("loss", range(3)), logs.scalar("acc[0]", 1), logs.image("pic", 0)])
    return tmp_path


def test_schema_and_order(sweep):
    table = tfwire.read_scalars(sweep)
    name = pa.dictionary(pa.int32(), pa.string())
    types = [name, name, pa.int64(), pa.float64(), pa.float64()]
    assert table.schema == pa.schema(zip(["run", "tag", "step", "wall_time", "value"], types, strict=True))
    assert table["run"].to_pylist()[::4] == [".", "a/sub", "a[1]", "b"]
    assert table["tag"].chunk(0).dictionary.to_pylist() == ["acc[0]", "loss"]
    assert table.slice(0, 1).to_pylist() == [{"run": ".", "tag": "loss", "step": 0, "wall_time": 1000.5, "value": 0}]


def test_the_stream_has_the_same_rows(sweep, chunking):
    chunking(300, 2)
    assert tfwire.scan_scalars(sweep).read_all().to_pylist() == tfwire.read_scalars(sweep).to_pylist()


def test_filters(sweep):
    table = tfwire.read_scalars(sweep, runs=["a[1]", "*/sub"], tags="acc[0]")
    assert points(table, "run", "tag") == [("a/sub", "acc[0]"), ("a[1]", "acc[0]")]
    for steps, expected in [((1, 2), [1, 2]), ((None, 0), [0]), ((2, None), [2]), ((9, 2**70), [])]:
        assert tfwire.read_scalars(sweep, runs="b", tags="l*", steps=steps)["step"].to_pylist() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tags": ["loss", "los"]}, "matches 'los'; closest: 'loss'"),
        ({"tags": "pic"}, "no tag among the scalars matches 'pic'"),
        ({"runs": "bb"}, "no run matches 'bb'; closest: 'b'"),
        ({"steps": (3, 1)}, "after the last"),
        ({"steps": range(2)}, "takes .first, last."),
    ],
)
def test_a_filter_that_cannot_match_raises(sweep, options, message):
    for read in (tfwire.read_scalars, lambda *path, **given: tfwire.scan_scalars(*path, **given).read_all()):
        with pytest.raises(tfwire.TfwireError, match=message):
            read(sweep, **options)


def test_files_are_read_in_the_order_of_their_names(tmp_path):
    for suffix in (2, 10):
        logs.write(tmp_path / "r", [logs.scalar("x", suffix)], f"{logs.NAME}.{suffix}")
    expected = [(f"r/{logs.NAME}.10", 10), (f"r/{logs.NAME}.2", 2)]
    assert points(tfwire.read_scalars(tmp_path, with_file=True), "file", "step") == expected
    assert tfwire.list_runs(tmp_path) == {"r": [str(tmp_path / name) for name, _ in expected]}


def test_a_list_is_named_from_its_common_parent(sweep, monkeypatch):
    monkeypatch.chdir(sweep)
    assert list(tfwire.list_runs(["b", sweep / "a" / "sub" / logs.NAME, "b/"])) == ["a/sub", "b"]
    assert list(tfwire.list_runs("b")) == list(tfwire.list_runs([f"b/{logs.NAME}"])) == ["."]
    assert tfwire.list_runs("a") == {"sub": [os.path.join("a", "sub", logs.NAME)]}
    assert tfwire.list_runs(logs.NAME) == {".": [logs.NAME]}
    assert list(tfwire.list_runs(".")) == list(tfwire.list_runs("b/..")) == [".", "a/sub", "a[1]", "b"]


@pytest.mark.posix
def test_the_clutter_of_real_folders(tmp_path):
    file = logs.write(tmp_path / "my.tfevents.d" / os.fsdecode(b"caf\xe9"), logs.curve("x", [1]))
    (file.parent / f"._{logs.NAME}").write_bytes(b"\x00\x05\x16\x07 sidecar")
    (file.parent / f".{logs.NAME}.Ab3dEf").write_bytes(file.read_bytes())
    (file.parent / f"{logs.NAME}.empty").touch()
    (file.parent / "loop").symlink_to(tmp_path)
    (tmp_path / "a-link").symlink_to(file.parent)
    (tmp_path / f"{logs.NAME}.dangling").symlink_to("nowhere")
    (tmp_path / "self").symlink_to("self")
    logs.write(tmp_path / ".tfwire-0.partial", logs.curve("x", [2]))
    assert points(tfwire.read_scalars(tmp_path), "run", "step") == [("my.tfevents.d/caf\\udce9", 1)]


@pytest.mark.posix
def test_a_link_to_a_run_elsewhere_is_followed(tmp_path):
    logs.write(tmp_path / "store" / "inner", logs.curve("x", [1]))
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "best").symlink_to(tmp_path / "store")
    assert list(tfwire.list_runs(tmp_path / "logs")) == ["best/inner"]


def test_a_renamed_file_is_known_by_its_content(tmp_path):
    assert points(tfwire.read_scalars(logs.write(tmp_path, logs.curve("x", [1]), "run1.bin"))) == [("x", 1, 1)]


def test_paths_without_logs(tmp_path):
    (tmp_path / "notes.txt").write_text("not a log at all")
    for name, message in [("gone", "no such file"), (".", "no event files"), ("notes.txt", "not an event file")]:
        with pytest.raises(tfwire.TfwireError, match=re.escape(f"{tmp_path / name}: {message}")):
            tfwire.read_scalars(tmp_path / name)


def test_an_executor_of_processes(sweep):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert tfwire.read_scalars(sweep, executor=pool) == tfwire.read_scalars(sweep)
        assert tfwire.read_images(sweep, executor=pool) == tfwire.read_images(sweep)


def test_importing_loads_no_heavy_library():
    code = "import sys, tfwire.cli.main as m; m.main(['--help']); sys.exit(str(sorted(sys.modules)))"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "'click'" in loaded
    assert not [
        name for name in ("numpy", "pyarrow", "google.protobuf", "fsspec", "rich", "PIL") if f"'{name}'" in loaded
    ]


def test_export_of_the_samples_gives_exactly_their_scalars(samples, cli, tmp_path):
    assert cli("export", samples / "events", "-o", tmp_path / "all.jsonl").status == 0
    found = {}
    for row in map(json.loads, (tmp_path / "all.jsonl").read_text().splitlines()):
        finite = row["value"] if math.isfinite(float(row["value"])) else 0
        totals = found.setdefault(row["run"], {}).setdefault(row["tag"], Counter())
        totals.update(points=1, step_sum=row["step"], finite_value_sum=finite)
    expected = json.loads((samples / "events" / "expected.json").read_text())
    assert found == {run: kinds["scalars"] for run, kinds in expected.items() if "scalars" in kinds}
