import math
from itertools import chain

import pytest

import tfwire
from tests.events.analysis.sweeps import flat, notes, write_run
from tests.logs import points
from tfwire.events.analysis.experiment import read_experiment
from tfwire.events.analysis.groups import find_groups
from tfwire.events.analysis.vocabulary import direction, usual_tags

pytestmark = pytest.mark.filterwarnings("ignore::tfwire.TfwireWarning")


def parts(path, **options):
    return {name: [part.folder for part in run.parts] for name, run in read_experiment(path, **options).runs.items()}


def test_a_resume_is_one_run_with_each_step_once(cases):
    folder = cases / "frameworks/lightning-resumed"
    with notes() as said:
        table = read_experiment(folder, tags="val_loss").scalars
    assert points(table, "run", "step") == [("version_0", step) for step in range(19, 160, 20)]
    later = tfwire.read_scalars(folder, runs="version_1", tags="val_loss")
    assert table["value"].to_pylist()[3:] == later["value"].to_pylist()
    assert len(said) == 1 and "version_0 + version_1" in said[0] and "--apart" in said[0]
    assert list(parts(folder, apart=True)) == ["version_0", "version_1"]
    assert read_experiment(folder, tags="val_loss", steps=(70, 100)).scalars["step"].to_pylist() == [79, 99]


def test_a_resume_replaces_all_that_the_dead_run_logged_after_its_checkpoint(tmp_path):
    write_run(tmp_path / "version_9", {"loss": flat(range(1, 10)), "val": {4: 1, 8: 1}, "test": {9: 1}}, 1000, seed=0)
    write_run(tmp_path / "version_10", {"loss": flat(range(6, 13), 2), "val": {10: 2}}, 2000, seed=0)
    write_run(tmp_path / "version_11", {"loss": flat(range(11, 15), 3)}, 3000, seed=0)
    table = read_experiment(tmp_path).scalars
    assert [value for tag, _, value in points(table) if tag == "loss"] == [1] * 5 + [2] * 5 + [3] * 4
    assert [point for point in points(table) if point[0] != "loss"] == [("val", 4, 1), ("val", 10, 2)]


@pytest.mark.parametrize(
    ("steps", "start", "hparams"),
    [
        (range(4, 100, 5), 2000, {"lr": 1}),  # A second job from scratch.
        ([7, 30, 41, 99], 2000, {"lr": 1}),  # Its first episode was a little longer.
        (range(64, 160, 5), 1010, {"lr": 1}),  # It ran at the same time.
        (range(64, 160, 5), 2000, {"lr": 2}),
        (range(64, 160, 5), 2000, {"lr": 1, "seed": 3}),
    ],
)
def test_what_is_no_resume(tmp_path, steps, start, hparams):
    write_run(tmp_path / "a", {"loss": flat(range(4, 100, 5))}, 1000, lr=1)
    write_run(tmp_path / "b", {"loss": flat(steps)}, start, **hparams)
    assert list(parts(tmp_path)) == ["a", "b"]


@pytest.mark.parametrize("zero", [[], [0]])
def test_a_resume_that_also_logs_at_step_zero(tmp_path, zero):
    for run, first, last, start in (("a", 10, 70, 1000), ("b", 50, 90, 2000), ("c", 80, 110, 3000)):
        steps = range(first, last + 1, 10)
        write_run(tmp_path / run, {"loss": flat([*zero, *steps], start), "val": flat([0, last], start)}, start, lr=1)
    table = read_experiment(tmp_path).scalars
    assert parts(tmp_path) == {"a": ["a", "b", "c"]}
    losses = [(step, value) for tag, step, value in points(table) if tag == "loss" and step]
    assert losses == list(zip(range(10, 111, 10), [1000] * 4 + [2000] * 3 + [3000] * 4, strict=True))
    assert [step for tag, step, _ in points(table) if tag == "val"] == [0, 0, 0, 110]


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ([0, 1000, 1010, 1020], [0, 1000, 1010, 1020]),  # Both log only after a warm-up.
        ([0, 100, 160, 220], [0, 130, 190, 250]),  # Their first episodes are long.
        (range(0, 200, 10), range(0, 200, 50)),  # One logs less often.
        (range(0, 200, 10), [0, 150]),  # One logs only at its start and its end.
    ],
)
def test_fresh_runs_that_log_at_step_zero_stay_apart(tmp_path, earlier, later):
    write_run(tmp_path / "a", {"loss": flat(earlier)}, 1000, lr=1)
    write_run(tmp_path / "b", {"loss": flat(later)}, 9000, lr=1)
    assert list(parts(tmp_path)) == ["a", "b"]


def test_a_resume_that_fits_several_runs_is_not_guessed(tmp_path):
    for run, first, start in (("a", 0, 1000), ("b", 0, 2000), ("c", 5, 3000)):
        write_run(tmp_path / run, {"loss": flat(range(first, 10))}, start, lr=1, ckpt_path=run)
    with notes() as said:
        assert list(parts(tmp_path)) == ["a", "b", "c"]
    assert said == ["c starts at step 5 and could continue any of a, b, so it counts as a run of its own"]


def test_a_resume_in_a_dated_folder_takes_the_name_of_its_job(tmp_path):
    for folder, first, start in (("Jan02_14-29-15_vm", 5, 1000), ("Jan02_14-29-17_vm", 25, 2000)):
        write_run(tmp_path / "job/runs" / folder, {"loss": flat(range(first, 40, 5))}, start, logging_dir=folder)
    assert list(parts(tmp_path)) == ["job"]


def test_sub_folders_that_are_parts(tmp_path):
    expected = {
        "baseline": ["baseline"],
        "crashed": ["crashed/train"],
        "estimator": ["estimator", "estimator/eval"],
        "fit": ["fit/20240101-120000/train", "fit/20240101-120000/validation"],
        "hf": ["hf/runs/Jan02_13-02-35_vm"],
        "runs/Jan02_13-02-35_vm": ["runs/Jan02_13-02-35_vm"],
        "runs/Jan03_09-00-00_vm": ["runs/Jan03_09-00-00_vm"],
        "test": ["test"],
        "torch": ["torch", "torch/loss_val", "torch/1700000000.25"],
    }
    for folder in chain(*expected.values()):
        write_run(tmp_path / folder, {"loss": [1]})
    assert parts(tmp_path) == expected
    tags = read_experiment(tmp_path, runs="fit").tags
    assert tags == ["train/loss", "validation/loss"]


def test_timed_sub_folders_with_different_hyperparameters_are_runs(tmp_path):
    write_run(tmp_path, {"loss": [1]})
    for lr in (1, 2):
        write_run(tmp_path / f"170000000{lr}.5", {"score": [lr]}, lr=lr)
    assert list(parts(tmp_path)) == [".", "1700000001.5", "1700000002.5"]


def test_the_folder_that_only_describes_a_sweep_is_no_run(tmp_path):
    write_run(tmp_path, {})
    for lr in (1, 2):
        write_run(tmp_path / f"run-{lr}", {"score": [lr]}, lr=lr)
    with notes() as said:
        assert list(parts(tmp_path)) == ["run-1", "run-2"]
    assert not said


def test_filters_take_the_names_of_folders_and_of_joined_runs(cases):
    def read(**filters):
        return set(points(read_experiment(cases / "frameworks/keras", **filters).scalars, "run", "tag"))

    one = {("lr0.05/seed1", "validation/epoch_loss")}
    assert read(runs="lr0.05/seed1", tags="validation/epoch_loss") == one
    assert read(runs="lr0.05/seed1/validation", tags="epoch_loss") == one
    assert len(read(tags="epoch_loss")) == 8
    for filters in ({"runs": "lr0.05"}, {"tags": "train/evaluation_loss_vs_iterations"}):
        with pytest.raises(KeyError, match="closest"):
            read(**filters)


def grouped(runs, *arguments):
    return {group.name: group.runs for group in find_groups(runs, *arguments).groups}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("PPO_1 PPO_2 A2C_1", "A2C PPO"),
        ("lr0.1/seed0 lr0.1/seed1 lr0.05/seed0", "lr0.05 lr0.1"),
        ("seed=1_wide seed=2_wide", "wide"),
        ("Jan02_13-02-35_vm_seed0 Jan03_09-00-00_vm_seed1", "*_vm"),
        ("batch_32 batch_64", "batch_32 batch_64"),
        ("0.01 0.1 baseline", "0.01 0.1 baseline"),
    ],
)
def test_groups_by_name(names, expected):
    assert " ".join(grouped({name: {} for name in names.split()})) == expected


def test_default_groups_ignore_seeds_paths_times_and_addresses():
    runs = {
        f"v{number}": {
            "lr": lr,
            "data_seed": seed,
            "out": f"/scratch/{number}",
            "log_dir": f"logs{number}",
            "began": f"2024-01-0{number + 1} 10:00",
            "act": f"<function relu at 0x7f0{number}>",
            "clip": float("nan"),
        }
        for number, (lr, seed) in enumerate([(10.0, 0), (10, 1), (9, 0), (9, 1)])
    }
    assert grouped(runs) == {"lr=9": ["v2", "v3"], "lr=10": ["v0", "v1"]}
    assert "grouped by lr, ignoring began, data_seed, log_dir, out;" in find_groups(runs).notes[0]


def test_one_seed_twice_shows_that_a_path_or_the_name_is_a_setting():
    runs = {f"{model}/version_{seed}": {"seed": seed, "lr": 1} for model in ("resnet", "vit") for seed in (0, 1)}
    assert list(grouped(runs)) == ["resnet", "vit"]
    runs = {str(number): {"seed": number % 2, "data_dir": f"/data/{number // 2}"} for number in range(4)}
    assert list(grouped(runs)) == ["data_dir=/data/0", "data_dir=/data/1"]
    runs = {f"{lr}{file}": {"seed": 42, "lr": lr, "train_file": file} for lr in (1, 2) for file in "ab"}
    assert find_groups(runs).by == ["lr", "train_file"]
    twice = find_groups({"a": {"seed": 0}, "b": {"seed": 0}, "c": {"seed": 1}})
    assert "a, b are in one group and have the same seed" in twice.notes[1]


def test_runs_without_hyperparameters_go_by_name_beside_the_others():
    runs = {"a": {"lr": 1}, "b": {"lr": 2}, "old_seed0": {}, "old_seed1": {}}
    assert grouped(runs) == {"lr=1": ["a"], "lr=2": ["b"], "old": ["old_seed0", "old_seed1"]}


def test_chosen_hyperparameters():
    runs = {"a": {"optim/lr": 1, "size": 8}, "b": {"optim/lr": 1, "size": 9}, "c": {"optim/lr": math.nan}, "d": {}}
    assert grouped(runs, "lr") == {"optim/lr=1": ["a", "b"], "optim/lr=nan": ["c"], "optim/lr=None": ["d"]}
    assert find_groups(runs, "lr").notes == ["runs within a group also differ in size"]
    for arguments, message in [(("sise",), "closest: 'size'"), (("size", "a"), "not both")]:
        with pytest.raises(tfwire.TfwireError, match=message):
            find_groups(runs, *arguments)


def test_directions():
    known = {
        "min": "loss Loss/train valLoss dice_loss eval/ppl test_error epoch_mae reward_model/loss",
        "max": "val_acc acc1 eval/f1 mAP@0.5 rollout/ep_rew_mean loss/accuracy charts/episodic_return",
        None: "lr loss_scale reward_std grad_accumulation epoch hp_metric weight_decay",
    }
    assert {end: [tag for tag in tags.split() if direction(tag) != end] for end, tags in known.items()} == {
        end: [] for end in known
    }
    assert usual_tags(["loss", "val_loss", "lr"]) == ["val_loss"]
