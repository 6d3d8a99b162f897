from collections import Counter

import fsspec
import pyarrow as pa
import pytest

import tfwire
from tests import logs
from tests.logs import points
from tfwire.events.analysis import hparam_sources, parts


def test_every_set_with_the_union_of_columns_and_sensible_types(tmp_path):
    logs.write(tmp_path / "a", [logs.hparams(lr=0.1, size=8, on=True, act="relu", mixed=1), logs.hparams(lr=1, run=2)])
    logs.write(tmp_path / "b", [logs.hparams(mixed="auto")])
    table = tfwire.read_hparams(tmp_path)
    assert table.to_pydict() == {
        "run": ["a", "a", "b"],
        "act": ["relu", None, None],
        "lr": [0.1, 1.0, None],
        "mixed": ["1", None, "auto"],
        "on": [True, None, None],
        "hparams/run": [None, 2, None],
        "size": [8, None, None],
    }
    assert table.schema.types[2::2] == [pa.float64(), pa.bool_(), pa.int64()]


@pytest.mark.filterwarnings("ignore::tfwire.DamageWarning")
def test_the_samples_give_a_row_for_each_session_start(samples):
    expected = Counter()
    for run, files in tfwire.list_runs(samples / "events").items():
        values = [value for event in tfwire.read_events(files) for value in event.summary.value]
        expected[run] = sum(value.tag == "_hparams_/session_start_info" for value in values)
    assert Counter(tfwire.read_hparams(samples / "events")["run"].to_pylist()) == +expected


def test_each_run_finds_its_set(tmp_path):
    holders = {"own": 1, "torch/1700000000.25": 2, "keras": 3, "split/train": 4}
    for run, number in holders.items():
        logs.write(tmp_path / run, [logs.hparams(step=number, name="n")] * 2, logs.NAME + ".hparams")
    expected = {"keras/train": 3, "none": None, "own": 1, "split/validation": 4, "torch": 2, "torch/loss_val": 2}
    for run in expected:
        logs.write(tmp_path / run, [logs.scalar("x", 1)])
    for rows in (tfwire.read_scalars(tmp_path), tfwire.scan_scalars(tmp_path)):
        joined = pa.table(tfwire.join_hparams(rows, tfwire.read_hparams(tmp_path)))
        assert dict(points(joined, "run", "hparams/step")) == expected


def test_several_sets_are_not_guessed_between(tmp_path):
    logs.write(tmp_path, [logs.hparams(lr=1), logs.hparams(lr=2), logs.scalar("x", 1)])
    with pytest.warns(tfwire.TfwireWarning, match="several sets of hyperparameters fit '.'"):
        assert tfwire.join_hparams(tfwire.read_scalars(tmp_path), tfwire.read_hparams(tmp_path))["lr"].to_pylist() == [
            None
        ]


def test_a_number_is_not_taken_for_a_time(tmp_path):
    logs.write(tmp_path / "0.01", [logs.hparams(lr=0.01), logs.scalar("x", 1)])
    for run in ("0.1", "baseline"):
        logs.write(tmp_path / run, [logs.scalar("x", 1)])
    joined = tfwire.join_hparams(tfwire.read_scalars(tmp_path), tfwire.read_hparams(tmp_path))
    assert points(joined, "run", "lr") == [("0.01", 0.01), ("0.1", None), ("baseline", None)]


def test_the_sets_of_a_folder_are_merged_once_however_many_runs_ask(monkeypatch):
    runs = [f"{1700000000 + number}.5" for number in range(200)]
    merged, seen = parts.merged, []
    monkeypatch.setattr(parts, "merged", lambda sets: seen.append(len(sets)) or merged(sets))
    rows = pa.table({"run": [f"other{number}" for number in range(200)]})
    assert set(tfwire.join_hparams(rows, pa.table({"run": runs, "lr": [1] * 200}))["lr"].to_pylist()) == {1}
    assert seen == [200]


def test_sets_that_do_not_contradict_each_other_are_one(tmp_path):
    sets = [logs.hparams(lr=1, log_dir="a"), logs.hparams(size=8, log_dir="b")]
    logs.write(tmp_path, [*sets, logs.scalar("x", 1)])
    joined = tfwire.join_hparams(tfwire.read_scalars(tmp_path), tfwire.read_hparams(tmp_path))
    assert points(joined, "lr", "size", "log_dir") == [(1, 8, "b")]


def test_transformers_logs_them_as_text(cases):
    row = tfwire.read_hparams(cases / "frameworks/transformers-sweep/lr0.01/seed2").to_pylist()[0]
    names = "learning_rate seed n_embd accelerator_config/even_batches report_to model_config/use_cache"
    assert [row[name] for name in names.split()] == [0.01, 2, 16, True, '["tensorboard"]', False]


def beside(folder, name, text, *events):
    logs.write(folder, events)
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return [
        {name: value for name, value in row.items() if name != "run"} for row in tfwire.read_hparams(folder).to_pylist()
    ]


def test_yaml_is_flattened_and_its_python_stays_text(tmp_path):
    text = f"""
        optimizer: &shared {{lr: 1.0e-05, betas: !!python/tuple [0.9, 0.99]}}
        again: *shared
        act: !!python/name:torch.nn.ReLU ''
        evil: !!python/object/apply:os.mkdir ['{(tmp_path / "ran").as_posix()}']
        args: !!python/object:argparse.Namespace {{depth: 3}}
        day: 2024-01-02
        quoted: '12'
        huge: {2**70}
        none: null
        7: é
    """
    (row,) = beside(tmp_path, "hparams.yaml", text)
    assert row.pop("evil").startswith("!!python/object/apply:os.mkdir [") and not (tmp_path / "ran").exists()
    assert row == {
        **{
            f"{outer}/{name}": value
            for outer in ("optimizer", "again")
            for name, value in [("lr", 1e-5), ("betas", "[0.9, 0.99]")]
        },
        "act": "!!python/name:torch.nn.ReLU",
        "args/depth": 3,
        "day": "2024-01-02",
        "quoted": "12",
        "huge": str(2**70),
        "none": None,
        "7": "é",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["params.json", "hparams.yaml"])
def test_files_as_editors_save_them(tmp_path, name, encoding):
    text = '{\r\n"model": {"name": "é"},\r\n"lr": 1e-05}\r\n'
    assert beside(tmp_path, name, text.encode(encoding)) == [{"lr": 1e-5, "model/name": "é"}]


def test_the_event_file_wins_but_the_file_knows_the_type(tmp_path):
    rows = beside(tmp_path, "hparams.yaml", "bn: false\nlr: 1\nmore: 2", logs.hparams(bn=0, lr=3))
    assert rows == [{"bn": False, "lr": 3, "more": 2}] and rows[0]["bn"] is False


LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("hparams.yaml", "a: [1", "expected"),
        ("hparams.yaml", "- 1", "no names"),
        ("hparams.yaml", LAUGHS, "stands for more than"),
        ("hparams.yaml", "a: &a " + "x" * 100_000 + "\nb: [" + "*a, " * 50_000 + "]", "stands for more than"),
        ("hparams.yaml", "[" * 5000, "(recursion|nesting depth)"),
        ("params.json", '{"a": ', "Expecting value"),
        ("params.json", " " * 2_000_000, "larger than"),
    ],
    ids=lambda value: value[:14].strip(),
)
def test_a_bad_file_is_named_and_the_rest_is_read(tmp_path, name, text, cause):
    with pytest.warns(tfwire.TfwireWarning, match=f"{name}: .*{cause}"):
        assert beside(tmp_path, name, text, logs.hparams(lr=3)) == [{"lr": 3}]
    with pytest.raises(tfwire.TfwireError, match=name):
        tfwire.read_hparams(tmp_path, strict=True)


def test_prose_under_the_tag_args_is_no_set(tmp_path):
    logs.write(tmp_path, [logs.tensor("args/text_summary", 0, ["Namespace(lr=1)"], "text")])
    assert len(tfwire.read_hparams(tmp_path)) == 0


def test_cleanrl_logs_them_as_a_table(tmp_path):
    text = "|param|value|\n|-|-|\n|env_id|A|B-v1|\n|seed|1|\n|lr|2.5e-04|\n|cuda|True|\n|target_kl|None|"
    logs.write(tmp_path, [logs.tensor("hyperparameters/text_summary", 0, [text], "text")])
    expected = {"run": ".", "env_id": "A|B-v1", "seed": 1, "lr": 2.5e-4, "cuda": True, "target_kl": None}
    assert tfwire.read_hparams(tmp_path).to_pylist() == [expected]


def test_on_a_store_only_the_folders_with_a_file_are_asked_for_it(tmp_path, monkeypatch):
    store, url = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    store.pipe({f"{url}/run{number}/{logs.NAME}": logs.records([logs.VERSION]) for number in range(40)})
    store.pipe(f"{url}/run7/params.json", b'{"lr": 7}')
    read, asked = hparam_sources.read_hparam_files, []
    monkeypatch.setattr(hparam_sources, "read_hparam_files", lambda folder: asked.append(folder.name) or read(folder))
    assert tfwire.read_hparams(url).to_pylist() == [{"run": "run7", "lr": 7}]
    store.rm(url, recursive=True)
    assert asked == ["run7"]
