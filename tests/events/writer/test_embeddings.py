import os

import numpy as np
import pytest
from google.protobuf import text_format
from PIL import Image

from tfwire import SummaryWriter
from tfwire.errors import UsageError
from tfwire.protos.tensorboard import ProjectorConfig


@pytest.fixture
def listed(tmp_path):
    return lambda: (
        text_format.Parse((tmp_path / "projector_config.pbtxt").read_text("utf-8"), ProjectorConfig()).embeddings
    )


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_vectors_read_back_exactly(writer, tmp_path, dtype):
    matrix = (np.random.default_rng(0).standard_normal((700, 100)) * 1e3).astype(dtype)
    writer.add_embedding(matrix)
    assert np.array_equal(np.loadtxt(tmp_path / "00000/default/tensors.tsv", dtype), matrix)


@pytest.mark.parametrize(
    ("metadata", "header", "expected"),
    [
        (["a\tb", "c\n", " "], None, 'a\\tb\nc\\n\n"" \n'),
        (np.array([1, 2, 3]), None, "1\n2\n3\n"),
        ([["é", np.int8(1)]] * 3, ["x", "y"], "x\ty\n" + "é\t1\n" * 3),
        (["ab", "c", "d"], ["word"], "ab\nc\nd\n"),
    ],
)
def test_each_label_stays_on_the_line_of_its_point(writer, tmp_path, metadata, header, expected):
    writer.add_embedding(np.eye(3), metadata, metadata_header=header)
    assert (tmp_path / "00000/default/metadata.tsv").read_text("utf-8") == expected


def test_the_sprite_has_whole_cells(writer, listed, tmp_path):
    writer.add_embedding(np.eye(3), label_img=np.ones((3, 1, 5, 2)))
    sprite = listed()[0].sprite
    assert (sprite.single_image_dim, Image.open(tmp_path / sprite.image_path).size) == ([2, 5], (4, 10))


@pytest.mark.parametrize("tag", ["..", "../../x", "/abs", "", 'é"\n'])
def test_any_tag_is_one_folder(writer, listed, tmp_path, tag):
    for _ in range(2):
        writer.add_embedding(np.eye(1), tag=tag)
    (info,) = listed()
    assert info.tensor_name == f"{tag}:00000"
    assert (tmp_path / info.tensor_path).resolve(strict=True).parents[1] == tmp_path / "00000"


def test_a_restart_keeps_earlier_embeddings_and_replaces_repeated_ones(listed, tmp_path):
    for step, labels in [(1, ["a"]), (2, ["a"]), (1, None)]:
        SummaryWriter(tmp_path).add_embedding(np.eye(1), labels, global_step=step)
    assert [(info.tensor_name, bool(info.metadata_path)) for info in listed()] == [
        ("default:00002", True),
        ("default:00001", False),
    ]


def test_processes_keep_each_others_entries(program, listed):
    source = "for step in range(60): SummaryWriter(LOGS).add_embedding([[1]], tag=str(os.getpid()), global_step=step)"
    assert [process.wait() for process in [program(source) for _ in range(3)]] == [0] * 3
    assert len(listed()) == 180


@pytest.mark.posix
def test_a_full_disk_leaves_the_earlier_embedding_whole(writer, finish, tmp_path):
    writer.add_embedding(np.eye(2))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    source = """
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, resource.RLIM_INFINITY))
        SummaryWriter(LOGS).add_embedding([[0.5] * 1000])
    """
    finish(source, status=1)
    assert {path: path.read_bytes() for path in before} == before
    assert os.listdir(tmp_path / "00000/default") == ["tensors.tsv"]


@pytest.mark.parametrize(
    "wrong",
    [
        {"mat": np.ones(2)},
        {"metadata": ["a"]},
        {"metadata": [["a"], ["b", "c"]], "metadata_header": ["x", "y"]},
        {"label_img": np.ones((3, 3, 2, 2))},
    ],
)
def test_a_wrong_embedding_writes_nothing(writer, tmp_path, wrong):
    with pytest.raises(UsageError, match="'words'"):
        writer.add_embedding(**{"mat": np.eye(2), "tag": "words", **wrong})
    assert len(os.listdir(tmp_path)) == 1
