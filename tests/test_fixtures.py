"""Files that TensorFlow and torch wrote, by scripts/generate_fixtures.py."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfwire
from tests import logs

FIXTURES = Path(__file__).parent / "fixtures"
KERNEL = [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize("framework", ["tensorflow", "torch"])
def test_logs(framework):
    run = FIXTURES / "logs" / framework
    points = [(tag, step, str(value)) for tag, step, value in logs.points(tfwire.read_scalars(run))]
    assert points == [("loss", 0, "1.0"), ("loss", 1, "0.5"), ("loss", 2, "nan"), ("loss", 3, "0.125")]
    (histogram,) = tfwire.read_histograms(run).to_pylist()
    assert (histogram["step"], [count for count in histogram["counts"] if count]) == (1, [2, 2, 2])
    (image,) = tfwire.read_images(run).to_pylist()
    assert np.asarray(Image.open(io.BytesIO(image["data"]))).ravel().tolist() == list(range(18))
    assert logs.points(tfwire.read_text(run), "step", "text") == [(3, "héllo")]


def test_hyperparameters():
    found = tfwire.read_hparams(FIXTURES / "logs" / "torch").to_pylist()
    assert found == [{"run": ".", "lr": 0.01, "optimizer": "adam", "warm": True}]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("v1.ckpt", {"kernel": ("float32", KERNEL), "step": ("int64", 7)}),
        (
            "v2",
            {"kernel": ("float32", KERNEL), "half": ("bfloat16", [1.5, -2]), "words": ("object", [b"a", b"\xff\0"])},
        ),
        ("torch.safetensors", {"kernel": ("float32", KERNEL), "half": ("bfloat16", [1.5, -2])}),
    ],
)
def test_weights(name, expected):
    tensors = tfwire.open_checkpoint(FIXTURES / name).load()
    tensors.pop("_CHECKPOINTABLE_OBJECT_GRAPH", None)
    assert {key.split("/")[0]: (array.dtype.name, array.tolist()) for key, array in tensors.items()} == expected


def test_examples():
    assert tfwire.read_examples(FIXTURES / "rows.tfrecord.gz").to_pylist() == [
        {"ids": list(range(-1, number)), "name": [b"row%d" % number], "score": [number / 2]} for number in range(3)
    ]


def test_every_checksum_holds(cli):
    status, out, _ = cli("verify", FIXTURES)
    assert status == 0 and out.endswith("3 checkpoints and 1 data set; no damage\n")
