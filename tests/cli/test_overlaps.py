"""Every writing command, against arbitrary overlaps of its input, its output and other people's files."""

import gzip
import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import tfwire
from tests import logs
from tfwire.files.local import LocalLocation
from tfwire.protos import Event, GraphDef

EXAMPLES = Path(__file__).parents[2] / "examples"
LOGS = ["logs", "logs/a", f"logs/a/{logs.NAME}", "logs/b/../a", "."]
DATA = ["data", "data/rows.tfrecord"]
WEIGHTS = ["models/w", "models/w.index", "models/w.safetensors", "models/w.npz"]
# Each command with its possible inputs, and the suffix that a new output needs.
COMMANDS = {
    "export": ("export {} --format csv", LOGS, ".csv"),
    "export a run": ("export logs --run a --format csv", ["logs"], ".csv"),
    "follow": ("export {} --follow --idle-timeout 0 --format csv", LOGS, ".csv"),
    "images": ("export {} --kind images", LOGS, ""),
    "graphs": ("export {} --kind graphs", LOGS, ""),
    "rewrite": ("rewrite {}", LOGS, ""),
    "rewrite a run": ("rewrite logs --run a", ["logs"], ""),
    "merge": ("rewrite {} --merge", LOGS, ""),
    "decode": ("decode {} --type Event --to jsonl", [f"logs/a/{logs.NAME}"], ".jsonl"),
    "report": ("report {}", LOGS, ".html"),
    "memory": ("memory {}", ["memory.csv"], ".csv"),
    "convert": ("convert {}", WEIGHTS, ""),
    "to safetensors": ("convert {}", WEIGHTS, ".safetensors"),
    "examples": ("export {} --format jsonl", DATA, ".jsonl"),
    "files": ("export {} --files x", DATA, ""),
    "figure": ("plot {}", LOGS, ".svg"),
    "compare": ("compare {} --metric *:last --format csv", LOGS[:2], ".csv"),
    "average": ("average {} models/v", WEIGHTS[:2], ""),
}
NOTES = ["notes.txt", "logs/a/notes.txt", "old/tfevents_backup.tar.gz", "kept/lost+found/1", "models/w.index.bak"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    top = tmp_path_factory.mktemp("original")
    graph = Event(graph_def=GraphDef(node=[{"name": "x"}]).SerializeToString())
    for run in ("logs/a", "logs/b", "logs/b/c", "old", "copy/a"):
        logs.write(top / run, [graph, *logs.curve(run, [1, 2]), logs.image("i", 1)])
    for number, name in enumerate(["w", "v", "w.safetensors", "w.npz", "w2"]):
        tfwire.save_checkpoint(top / "models" / name, {"x": np.float32([number])})
    tfwire.write_media(tfwire.read_images(top / "old"), top / "media")
    tfwire.write_examples([{"x": b"1"}], top / "data" / "rows.tfrecord")
    lines = gzip.decompress((EXAMPLES / "memory.log.gz").read_bytes()).splitlines(keepends=True)
    (top / "memory.csv").write_bytes(b"".join(lines[:200]))
    for name in [*NOTES, "page.html", "figure.svg", "table.csv"]:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(name)
    (top / "empty").mkdir()
    return top


def add_links(top):
    os.link(top / "logs/a" / logs.NAME, top / "hard.csv")
    if os.name == "posix":
        (top / "shortcut").symlink_to("logs")
        (top / "soft.csv").symlink_to(f"logs/a/{logs.NAME}")
        (top / "soft.html").symlink_to(f"logs/b/{logs.NAME}")
        (top / "kept/dangling").symlink_to("nowhere")
        (top / "copy/outside").symlink_to("../old")
        os.mkfifo(top / "kept/pipe")


def snapshot(top):
    """What a user would miss: each file's bytes, each link's destination and each pipe."""
    paths = [Path(folder, name) for folder, folders, files in os.walk(top) for name in folders + files]
    return {
        path: os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else "pipe"
        for path in paths
        if path.is_symlink() or not path.is_dir()
    }


def is_input(path, source):
    if source.name in ("w", "w.index"):
        return path.name in ("w.index", "w.data-00000-of-00001")
    return path == source or (path.is_relative_to(source) and path.name in (logs.NAME, "rows.tfrecord"))


def is_named(path, output):
    """The output itself, a member of the checkpoint that it names, or earlier output in the folder that it names."""
    if path == output:
        return True
    if path.parent == output.parent == output.parents[1] / "models":
        return path.stem == output.name.split(".")[0] and path.suffix.startswith((".index", ".data-"))
    return path.is_relative_to(output) and (path.name == logs.NAME or "media" in path.parts[-4:])


@pytest.mark.parametrize("name", COMMANDS)
def test_no_byte_is_lost_that_was_not_named(name, original, cli, tmp_path, monkeypatch):
    line, sources, suffix = COMMANDS[name]
    chance, successes, stream = random.Random(name), 0, LocalLocation.stream
    for number in range(40):
        # Wine takes many times as long to make each copy.
        if os.name != "posix" and number >= 10 and successes >= 3:
            break
        top = Path(shutil.copytree(original, tmp_path / str(number))).resolve()
        add_links(top)
        monkeypatch.chdir(top)
        before = snapshot(top)
        existing = sorted({os.path.relpath(path, top) for file in before for path in (file, file.parent)})
        new = [f"{folder}/new{suffix}" for folder in (".", "logs", "logs/a", "models", "kept")]
        source, force = chance.choice(sources), chance.random() < 0.7
        output = chance.choice(chance.choice([existing, existing, new, [source, "models/w", "kept", "empty", "media"]]))
        place = Path(output).resolve()

        # Another program makes a file at the output's name, or in its folder, once the command has begun to write.
        intruders = [chance.choice([place, place / "index.csv", place / logs.NAME])] * (chance.random() < 0.3)

        def intruding(self, mode="rb", intruders=intruders, before=before):
            with suppress(OSError):
                if mode != "rb" and intruders:
                    (intruder := intruders.pop()).parent.mkdir(exist_ok=True)
                    with intruder.open("xb") as file:
                        file.write(b"intruder")
                    before[intruder] = b"intruder"
            return stream(self, mode)

        monkeypatch.setattr(LocalLocation, "stream", intruding)
        arguments = [*line.format(source).split(), *([] if line.startswith("convert") else ["-o"]), output]
        status = cli(*arguments, *["--force"] * force).status
        successes += status == 0

        after = snapshot(top)
        for path in before:
            if after.get(path) != before[path]:
                inputs = [Path(source).resolve(), *[top / "models/v.index"] * (name == "average")]
                protected = before[path] != b"intruder" and any(is_input(path, one) for one in inputs)
                assert force and not status and is_named(path, place) and not protected, (arguments, force, path)
        assert not [path for path in after if ".tfwire-" in str(path)], arguments
    assert successes >= 3


def test_overlap_is_judged_before_the_filter(cli, tmp_path):
    for run in ("a", "b"):
        logs.write(tmp_path / run, logs.curve(run, [1]))
    status, _, err = cli("rewrite", tmp_path, "--run", "a", "-o", tmp_path / "b", "--force")
    assert status == 2 and "input" in err
    assert tfwire.read_scalars(tmp_path)["tag"].to_pylist() == ["a", "b"]


def test_following_never_overwrites_its_input(cli, tmp_path):
    file = logs.write(tmp_path, logs.curve("x", [1]))
    status, _, err = cli("export", tmp_path, "--follow", "--idle-timeout", 0, "--format", "csv", "--force", "-o", file)
    assert (status, len(tfwire.read_scalars(file))) == (2, 1) and "would replace the input" in err


@pytest.mark.skipif(os.name == "posix", reason="needs a file system that ignores letter case")
def test_an_input_is_known_in_any_spelling(cli, tmp_path):
    file = logs.write(tmp_path / "logs", logs.curve("x", [1]))
    for spelling in (str(file).upper(), file.as_posix(), f"\\\\?\\{file}", file.as_uri()):
        status, _, err = cli("export", tmp_path / "logs", "--format", "csv", "--force", "-o", spelling)
        assert status == 2 and "would replace the input" in err
