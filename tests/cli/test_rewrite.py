import tfwire
from tests import logs


def test_it_says_what_it_did(cli, tmp_path):
    logs.write(tmp_path / "in", [*logs.curve("loss", range(4)), logs.image("pic", 1, bytes(3000))])
    options = ["--drop", "images", "--rename", "loss=train/loss", "--every", "2"]
    assert cli("rewrite", tmp_path / "in", "-o", tmp_path / "out", *options).out.splitlines() == [
        "kept: scalars 3",
        "removed: scalars 1, images 1",
        "tags removed: pic",
        "renamed: loss -> train/loss",
        "size: 3.2 KiB -> 182 B",
    ]
    assert logs.points(tfwire.read_scalars(tmp_path / "out")) == [("train/loss", step, step) for step in (0, 2, 3)]
