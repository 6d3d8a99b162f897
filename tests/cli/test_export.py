import csv
import io
import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import tfwire
from tests import logs
from tfwire.protos import Event, GraphDef


@pytest.fixture
def sweep(tmp_path):
    for seed in (0, 1):
        curve = [logs.scalar("loss", step, step + seed) for step in (1, 2)]
        logs.write(tmp_path / "logs" / f"seed{seed}", [logs.hparams(seed=seed), *curve, logs.scalar("=cmd()", 2)])
    return tmp_path / "logs"


def test_csv_on_stdout(cli, sweep):
    assert cli("export", sweep, "--run", "*1", "--steps", "2:") == (
        0,
        "run,tag,step,wall_time,value\nseed1,loss,2,1000.5,3.0\nseed1,'=cmd(),2,1000.5,2.0\n",
        "",
    )


def test_files_by_suffix(cli, sweep, tmp_path):
    expected = tfwire.read_scalars(sweep).to_pylist()
    for name in ("t.parquet", "t.jsonl"):
        assert cli("export", sweep, "-o", tmp_path / name) == (0, "", "")
    assert pq.read_table(tmp_path / "t.parquet").to_pylist() == expected
    assert list(map(json.loads, (tmp_path / "t.jsonl").read_text().splitlines())) == expected
    assert cli("export", sweep, "-o", tmp_path / "t.jsonl").status == 1
    assert cli("export", sweep, "-o", tmp_path / "t.jsonl", "--force").status == 0


@pytest.mark.parametrize(
    ("options", "lines"),
    [
        ("--wide --hparams", ["run,step,'=cmd(),loss,seed", "seed0,1,,1.0,0"]),
        (
            r"--tag loss --group \d",
            ["group,tag,step,mean,std,min,max,count", "seed*,loss,1,1.5,0.7071067811865476,1.0,2.0,2"],
        ),
        ("--tag loss --smooth 0.5 --steps 2:2 --wide", ["run,step,loss", "seed0,2,2.0"]),
        ("--kind hparams", ["run,seed", "seed0,0"]),
        (
            "--follow --idle-timeout 0 --with-file",
            ["run,tag,step,wall_time,value,file", f"seed0,loss,1,1000.5,1.0,seed0/{logs.NAME}"],
        ),
    ],
)
def test_shapes_of_table(cli, sweep, options, lines):
    assert cli("export", sweep, *options.split()).out.splitlines()[:2] == lines


@pytest.mark.parametrize(
    "options",
    [
        *("--steps 5", "--steps 5:1", "--follow --latest", "--kind text --wide", "--kind images", "--align union"),
        *("-o out.xlsx", "--follow -o out.parquet", "--scheduler tcp://127.0.0.1:1", "--kind hparams --tag x"),
    ],
)
def test_wrong_usage(cli, sweep, options, monkeypatch):
    monkeypatch.chdir(sweep)
    assert cli("export", sweep, *options.split())[:2] == (2, "")


def test_a_path_without_logs_says_what_it_is(cli, tmp_path):
    tfwire.save_checkpoint(tmp_path / "model" / "ckpt", {"w": [1.0]})
    (tmp_path / "empty").mkdir()
    (tmp_path / "a.txt").write_text("some notes here")
    causes = {
        "gone": "no such file",
        "empty": "no event files",
        "a.txt": "not an event file",
        "model": "holds a checkpoint",
    }
    for name, cause in causes.items():
        status, out, err = cli("export", tmp_path / name)
        assert (status, out, err.count("\n")) == (1, "", 1) and err.startswith(f"tfwire: {tmp_path / name}: {cause}")


def test_a_filter_without_a_match_prints_no_table(cli, sweep):
    assert cli("export", sweep, "--tag", "lose")[:2] == (1, "")


def test_a_kind_that_is_not_there_is_pointed_out(cli, sweep):
    status, out, err = cli("export", sweep, "--kind", "text")
    assert (status, out.count("\n")) == (0, 1) and "found no text" in err


def test_damage_is_a_note_unless_strict(cli, sweep, tmp_path):
    (sweep / "seed1" / "tfevents.bad").write_bytes(b"x" * 20)
    status, out, err = cli("export", sweep, "--hparams")
    assert (status, out.count("\n"), err.count("tfevents.bad: bytes 0 to 20")) == (0, 7, 1)
    assert cli("export", sweep, "--strict", "-o", tmp_path / "t.csv").status == 1
    assert [path.name for path in tmp_path.iterdir()] == ["logs"]


def test_media_stay_inside_their_folder_under_names_of_their_own(cli, tmp_path):
    tags = [
        "../../x",
        "/etc/x",
        "a/b",
        "a_b",
        "A_B",
        "a_b",
        "a_b~2",
        "..",
        "",
        "NUL",
        "\0",
        "é" * 999,
        "\U00020000" * 99,
    ]
    logs.write(tmp_path / "logs", [logs.image(tag, 1, b"\x89PNG%d" % index) for index, tag in enumerate(tags)])
    out = tmp_path / "deep" / "out"
    for force in ([], ["--force"]):
        assert cli("export", tmp_path / "logs", "--kind", "images", "-o", out, *force).status == 0
    paths = [row["path"] for row in csv.DictReader(io.StringIO((out / "index.csv").read_text("utf-8")))]
    assert [(out / path).read_bytes() for path in paths] == [b"\x89PNG%d" % index for index in range(len(tags))]
    assert len({path.casefold() for path in paths}) == len(list(out.rglob("*.png"))) == len(tags)


def test_the_index_of_media_takes_hyperparameters_of_any_name(cli, tmp_path):
    logs.write(tmp_path / "logs" / "a", [logs.hparams(path="/mnist", data="digits"), logs.image("i", 1)])
    logs.write(tmp_path / "logs" / "b", [logs.image("i", 2)])
    assert cli("export", tmp_path / "logs", "--kind", "images", "--hparams", "-o", tmp_path / "out").status == 0
    assert [line.split(",")[-3:] for line in (tmp_path / "out" / "index.csv").read_text().splitlines()] == [
        ["hparams/data", "hparams/path", "path"],
        ["digits", "/mnist", "a/i/000000_step1.png"],
        ["", "", "b/i/000000_step2.png"],
    ]


def test_graphs(cli, tmp_path):
    graph = GraphDef(node=[{"name": "x"}]).SerializeToString()
    logs.write(tmp_path / "logs" / "run", [Event(graph_def=graph)])
    assert cli("export", tmp_path / "logs", "--kind", "graphs", "-o", tmp_path / "out").status == 0
    assert (tmp_path / "out" / "run" / "graph.pb").read_bytes() == graph


def test_a_closed_pipe_ends_quietly(tmp_path):
    logs.write(tmp_path, logs.curve("x" * 500, range(2000)))
    with subprocess.Popen([sys.executable, "-m", "tfwire", "export", tmp_path], stdout=-1, stderr=-1) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, b"")
