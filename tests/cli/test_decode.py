import itertools
import json
import subprocess
import sys

import pytest

from tests import logs
from tfwire.protos import TensorShapeProto

SHAPE = TensorShapeProto(dim=[{"size": -1, "name": "é"}, {"size": 3}])


def test_through_every_form_and_back(cli, tmp_path):
    names = ["a.pb", "b.pbtxt", "c.json", "d.tfrecord", "e.jsonl", "f.pb"]
    (tmp_path / names[0]).write_bytes(SHAPE.SerializeToString())
    for source, target in itertools.pairwise(names):
        assert cli("decode", tmp_path / source, "--type", "TensorShapeProto", "-o", tmp_path / target) == (0, "", "")
    assert (tmp_path / names[-1]).read_bytes() == SHAPE.SerializeToString()


def test_stdin_as_windows_saves_it():
    arguments = ["-m", "tfwire", "decode", "-", "--type", "TensorShapeProto", "--from", "text", "--to", "delimited"]
    text = '\ufeffdim { size: -1 name: "é" }\r\ndim { size: 3 }\r\n'.encode()
    data = subprocess.run([sys.executable, *arguments], input=text, capture_output=True, check=True).stdout
    assert data == bytes([SHAPE.ByteSize()]) + SHAPE.SerializeToString()


def test_an_event_file(cli, tmp_path):
    file = logs.write(tmp_path, logs.curve("x", [7]))
    lines = cli("decode", file, "--type", "Event", "--to", "jsonl").out.splitlines()
    assert [json.loads(line).get("step") for line in lines] == [None, "7"]
    assert cli("decode", file, "--type", "Event", "-o", tmp_path / "one.pb").status == 2


@pytest.mark.parametrize(
    ("name", "data", "type_", "status", "message"),
    [
        ("a.pb", b"", "TensorShape", 1, "closest: 'TensorShapeProto'"),
        ("a.pb", b"dim { size: 1 }", "TensorShapeProto", 1, "a.pb: not a valid TensorShapeProto in binary form"),
        ("a.json", "{}".encode("utf-16"), "TensorShapeProto", 1, "a.json: not UTF-8"),
        ("a.pb", SHAPE.SerializeToString(), "SummaryDescription", 0, "is --type right?"),
    ],
)
def test_mistakes_are_named(cli, tmp_path, name, data, type_, status, message):
    (tmp_path / name).write_bytes(data)
    result = cli("decode", tmp_path / name, "--type", type_)
    assert result.status == status and message in result.err
