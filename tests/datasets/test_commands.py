import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

import tfwire
from tests.datasets.arbitrary import write
from tfwire.protos import TensorShapeProto

PNG = b"\x89PNG\r\n\x1a\n"
ROWS = [
    {"box": [0.5, 1.0], "image": PNG + bytes(200), "label": 3, "note": "\u202ecat", "tokens": [1, 2, 3, 4, 5, 6]},
    {"box": [2.5, 3.0], "image": b"\x00", "label": 4, "note": None, "tokens": []},
]


@pytest.fixture
def folder(tmp_path):
    tfwire.write_examples(ROWS, tmp_path / "data" / "train", shards=2, compression="gzip")
    return tmp_path / "data"


def test_show(cli, folder):
    status, out, _ = cli("show", folder)
    assert (status, out.split("\n")[0].split(": ")[1].split(" (")[0]) == (0, "data set, 2 records in 2 shards")
    assert [line.split() for line in out.splitlines()[3:]] == [
        ["box", "float32[2]", "2", "all", "10.7%", "0.5,", "1"],
        ["image", "bytes", "1", "all", "66.9%", "<PNG,", "208", "B>"],
        ["label", "int64", "1", "all", "7.9%", "3"],
        ["note", "string", "1", "1", "5.1%", '"\\u202ecat"'],
        ["tokens", "int64[?]", "0", "to", "6", "all", "9.6%", "1,", "2,", "3,", "4,", "5,", "..."],
    ]
    data = json.loads(cli("show", folder / "train@2", "--json").out)
    assert (data["records"], data["compression"]) == (2, ["gzip"])
    assert data["features"][4]["lengths"] == {"min": 0, "max": 6, "mean": 3}


def test_a_summary_of_the_start_says_so(numbered, small_chunks):
    folder, _ = numbered(400)
    small_chunks()
    some, whole = (tfwire.summarize_examples(folder, most_bytes=1000, whole=whole) for whole in (False, True))
    assert (some["complete"], some["records"], whole["complete"], whole["records"]) == (False, None, True, 400)
    assert 0 < some["records_read"] < 100


def test_verify_checks_every_shard(cli, numbered):
    folder, files = numbered()
    assert cli("verify", folder.parent).status == 0
    files[0].unlink()
    files[3].write_bytes(files[3].read_bytes()[:-1])
    status, out, _ = cli("verify", folder.parent)
    assert status == 1
    assert "train-00000-of-00004: is missing" in out
    assert "train-00003-of-00004: bytes" in out
    with ThreadPoolExecutor(2) as executor:
        assert tfwire.verify_examples(folder, executor=executor) == tfwire.verify_examples(folder)
    assert "is missing" in cli("show", folder).out


def test_records_of_another_message(cli, tmp_path):
    file = write(tmp_path / "frames", [TensorShapeProto(dim=[{"size": 3}])] * 3)
    assert cli("verify", file).status == 0
    assert "3 records" in (out := cli("show", file).out)
    assert "not Examples" in out
    assert cli("decode", file, "--type", "TensorShapeProto").out.count("size: 3") == 3


def test_decode_goes_by_content(cli, folder):
    status, out, err = cli("decode", folder / "train-00001-of-00002", "--to", "jsonl")
    assert (status, err) == (0, "")
    assert json.loads(out)["features"]["feature"]["label"] == {"int64List": {"value": ["4"]}}
    tfwire.write_examples({"steps": [[[1]]]}, folder / "sequence.pb")
    assert "feature_lists" in cli("decode", folder / "sequence.pb").out
    (folder / "other.pb").write_bytes(gzip.compress(b"no records"))
    assert "--type" in cli("decode", folder / "other.pb").err


def test_export(cli, folder, tmp_path):
    assert cli("export", folder, "-o", tmp_path / "a.parquet") == (0, "", "")
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == ROWS
    lines = cli("export", folder, "--column", "box", "--column", "n*").out.splitlines()
    assert list(map(json.loads, lines)) == [{"box": row["box"], "note": row["note"]} for row in ROWS]
    shard = folder / "train-00000-of-00002"
    assert "would replace the input" in cli("export", folder, "-o", shard, "--format", "jsonl", "--force").err


def test_export_of_damage(cli, numbered, tmp_path):
    folder, files = numbered()
    files[1].write_bytes(files[1].read_bytes()[:-1])
    assert cli("export", folder, "-o", tmp_path / "a.parquet").status != 0
    assert not (tmp_path / "a.parquet").exists()
    with pytest.warns(tfwire.DamageWarning, match="cut off") as caught:
        assert tfwire.export_examples(folder, tmp_path / "a.parquet", salvage=True) == 99
    assert len(caught) == 1


@pytest.mark.parametrize("workers", [False, True])
def test_export_of_bytes_as_files(tmp_path, workers):
    rows = {"../image": [PNG, None, b"\x00"], "frames": [[PNG + b"1", PNG + b"2"], [], None], "late": [None, None, 1]}
    files, out = tfwire.write_examples(rows, tmp_path / "x", shards=3), tmp_path / "out"
    with ThreadPoolExecutor(2) as pool:
        for _ in range(2):
            tfwire.export_examples(files, out, files="*", executor=pool if workers else None, overwrite=True)
    table = pq.read_table(sorted(out.glob("*.parquet")))
    assert table["../image"].to_pylist() == ["image/000000/000000000.png", None, "image/000000/000000002.bin"]
    assert [(out / path).read_bytes() for path in table["frames"][0].as_py()] == rows["frames"][0]
    assert table["late"].to_pylist() == rows["late"]
    with pytest.raises(KeyError, match="no feature of bytes matches 'late'"):
        tfwire.export_examples(files, tmp_path / "other", files="late")
