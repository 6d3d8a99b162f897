import copy
import importlib.util
import pickle
import random
import subprocess
import sys
from pathlib import Path

import pytest

import tfwire
from tests.protos.messages import OURS, fill
from tfwire import protos
from tfwire.protos import Summary, TensorDescription, TensorShapeProto, codec

ROOT = Path(__file__).parents[2]


def test_every_message_survives_every_form():
    for name, cls in OURS.items():
        message = fill(cls(), random.Random(name))
        assert message.ByteSize() or not cls.DESCRIPTOR.fields
        copies = [
            codec.from_binary(cls, message.SerializeToString()),
            *codec.from_delimited(cls, codec.to_delimited([message, message])),
            codec.from_text(cls, codec.to_text(message)),
            codec.from_json(cls, codec.to_json(message)),
            pickle.loads(pickle.dumps(message)),
            copy.deepcopy(message),
        ]
        assert copies == [message] * 7, name
        assert pickle.loads(pickle.dumps(cls)) is cls is codec.message_class(name)


def test_construct_and_merge():
    summary = Summary(value=[Summary.Value(tag="a", image=Summary.Image(height=2))])
    summary.MergeFrom(Summary(value=[{"tag": "b", "simple_value": 0}]))
    assert [value.WhichOneof("value") for value in summary.value] == ["image", "simple_value"]
    assert pickle.loads(pickle.dumps(summary.value[0].image)) == Summary.Image(height=2)
    assert protos.DataType.Name(protos.DT_BFLOAT16) == "DT_BFLOAT16"


def test_unknown_fields_and_enum_values_are_kept():
    data = b"\x08\x63\xf8\x06\x01"
    message = pickle.loads(pickle.dumps(TensorDescription.FromString(data)))
    assert (message.dtype, message.SerializeToString()) == (99, data)


@pytest.mark.parametrize(
    ("parse", "data"),
    [
        (codec.from_binary, b"\x12\x05"),
        (lambda *given: list(codec.from_delimited(*given)), b"\x05\x18"),
        (lambda *given: list(codec.from_delimited(*given)), b"\xff" * 9 + b"\x01"),
        (codec.from_text, "dim { sise: 1 }"),
        (codec.from_json, '{"dim": 3}'),
        (codec.from_json, "[" * 100_000),
    ],
)
def test_bad_input_names_the_file_and_type(parse, data):
    with pytest.raises(tfwire.TfwireError, match=r"shape\.pb: not a valid TensorShapeProto"):
        parse(TensorShapeProto, data, "shape.pb")


@pytest.mark.parametrize("depth", [150, 5000])
def test_text_nested_too_deeply_is_refused(depth):
    with pytest.raises(tfwire.TfwireError, match="not a valid FullTypeDef"):
        codec.from_text(protos.FullTypeDef, "args {" * depth + "}" * depth)


@pytest.mark.skipif(not importlib.util.find_spec("grpc_tools"), reason="needs the protos extra")
def test_the_generated_files_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts" / "generate_protos.py", tmp_path], check=True)

    def generated(root):
        files = [path for path in (root / "tfwire" / "protos").rglob("*") if path.suffix in (".pyi", ".pb")]
        return {path.relative_to(root): path.read_bytes() for path in files}

    assert generated(tmp_path) == generated(ROOT / "src"), "run `make protos`"


def test_the_stub_of_the_package_lists_its_public_names():
    stub = {}
    exec(Path(tfwire.__file__).with_suffix(".pyi").read_text(), stub)
    del stub["__builtins__"]
    assert stub == {name: getattr(tfwire, name) for name in tfwire.__all__}
