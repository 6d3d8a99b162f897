import pytest

from tests import logs
from tests.cli.test_faults import run_with, snapshot
from tests.pages import EXAMPLES, Contents


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    logs.write(tmp_path / "logs", logs.curve("x", range(9)))
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_several_paths_make_one_page(cli, folder):
    status, out, err = cli(
        "report", "logs", EXAMPLES / "checkpoint/ckpt-300", EXAMPLES / "memory.log.gz", "--title", "<T>"
    )
    assert (status, out) == (0, "") and err.endswith("iB): 1 run, 1 checkpoint, 1 memory record\n")
    assert b"<title>&lt;T&gt;" in (folder / "report.html").read_bytes()


def test_an_earlier_page_needs_force(cli, folder):
    (folder / "report.html").write_text("earlier")
    assert "--force" in cli("report", ".").err and (folder / "report.html").read_text() == "earlier"
    assert cli("report", ".", "--force").status == 0


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["logs", "typo"], 1, "typo: no such file"),
        (["empty"], 1, "nor is it a checkpoint"),
        (["logs", "--tag", "y"], 1, "closest: 'x'"),
        (["logs", "--group", "("], 2, "not a regular expression"),
        ([EXAMPLES / "checkpoint", "--tag", "x"], 2, "found no logs"),
        (["logs", "-o", f"logs/{logs.NAME}", "--force"], 2, "must end in .html"),
    ],
)
def test_bad_input_writes_nothing(cli, folder, arguments, status, message):
    before = snapshot(folder)
    result = cli("report", *arguments)
    assert result.status == status and message in result.err and snapshot(folder) == before


def test_damage_is_on_the_page_or_with_strict_an_error(cli, folder):
    (folder / "logs" / logs.NAME).write_bytes(logs.records(logs.curve("x", [1, 2]))[:-1])
    assert cli("report", "logs", "--strict").status == 1
    assert "cut off" in cli("report", "logs").err
    assert "cut off" in Contents((folder / "report.html").read_bytes()).catalogue["problems"][0]


@pytest.mark.posix
@pytest.mark.parametrize(("fault", "status"), [("SIGKILL", -9), ("SIGINT", 130), ("full disk", 1)])
def test_a_fault_leaves_the_earlier_page(folder, fault, status):
    (folder / "report.html").write_text("earlier")
    before, arguments = snapshot(folder), ["report", "logs", "--force"]
    done = run_with(fault, arguments)
    assert (done.returncode, done.stderr.strip()) == (status, b"tfwire: report.html: File too large" * (status == 1))
    after = snapshot(folder)
    assert {name: after.pop(name) for name in before} == before
    assert [name.endswith(".partial") for name in after] == [True] * (fault == "SIGKILL")
