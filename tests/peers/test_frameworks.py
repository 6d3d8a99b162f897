"""Each framework trains the same tiny model with its own TensorBoard logger and with ours."""

import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tfwire
from tests.peers import training
from tfwire.errors import TfwireWarning
from tfwire.protos.hparams import HParamsPluginData

FRAMEWORKS = ["lightning", "transformers", "sb3", "keras"]
SECOND_TORCH_PROCESS = """
import torch.distributed
from torch.testing._internal.distributed.fake_pg import FakeStore
torch.distributed.init_process_group("fake", rank=1, world_size=2, store=FakeStore())
"""
TIMED = re.compile("runtime|per_second|fps")


def undated(name):
    return re.sub(r"runs/\w+_\d\d-\d\d-\d\d_", "runs/DATE_", name)


def table(folder):
    """Every value's run, tag and step, and each scalar that is not a timing."""
    rows = []
    for read in (tfwire.read_scalars, tfwire.read_histograms, tfwire.read_images, tfwire.read_text):
        for row in read(folder, strict=True).to_pylist():
            value = None if TIMED.search(row["tag"]) else row.get("value")
            rows.append((undated(row["run"]), row["tag"], row["step"], repr(value)))
    return sorted(rows)


def layout(folder):
    names = (undated(path.relative_to(folder).as_posix()) for path in folder.rglob("*") if path.is_file())
    return {re.sub("tfevents.*", "tfevents", name) for name in names}


def plugin_values(folder, plugin):
    values = (value for event in tfwire.read_events(folder) for value in event.summary.value)
    return [value for value in values if value.metadata.plugin_data.plugin_name == plugin]


def hparams_messages(folder):
    contents = (value.metadata.plugin_data.content for value in plugin_values(folder, "hparams"))
    return list(map(HParamsPluginData.FromString, contents))


def python(source, *arguments, **variables):
    command = [sys.executable, "-c", f"import sys\nfrom tests.peers import training\n{source}", *arguments]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder that a framework has been trained into, with our logger or with its own."""
    root = tmp_path_factory.mktemp("trained")

    def folder(framework, ours):
        if not (path := root / framework / str(ours)).exists():
            getattr(training, framework)(str(path), ours)
        return path

    return folder


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_same_table_and_folders(trained, framework):
    ours, theirs = trained(framework, True), trained(framework, False)
    assert table(ours) == table(theirs) and len(table(ours)) > 20
    assert layout(ours) == layout(theirs)
    assert hparams_messages(ours) == hparams_messages(theirs)


def test_the_same_settings(trained):
    yamls = [
        (trained("lightning", ours) / "lightning_logs/version_0/hparams.yaml").read_bytes() for ours in (True, False)
    ]
    assert yamls[0] == yamls[1]
    ours, theirs = (tfwire.read_hparams(trained("transformers", ours)).to_pylist()[0] for ours in (True, False))
    differing = {name for name in theirs if ours[name] != theirs[name]}
    assert len(theirs) > 50 and differing <= {"run", "output_dir", "report_to"}
    ours, theirs = (plugin_values(trained("keras", ours), "graph_keras_model")[0] for ours in (True, False))
    assert (ours.tag, ours.metadata) == (theirs.tag, theirs.metadata)
    ours, theirs = (json.loads(value.tensor.string_val[0])["config"]["layers"] for value in (ours, theirs))
    assert [layer["class_name"] for layer in ours] == [layer["class_name"] for layer in theirs]


def test_without_tensorboard_tensorboardx_and_tensorflow(trained, tmp_path):
    """This also takes Lightning's other package."""
    source = """
sys.modules.update(tensorboard=None, tensorboardX=None, tensorflow=None)
training.lightning(sys.argv[1] + "/lightning", True, "pytorch_lightning")
for name in ("transformers", "sb3", "keras"):
    getattr(training, name)(f"{sys.argv[1]}/{name}", True)
"""
    python(source, tmp_path, KERAS_BACKEND="torch")
    for framework in FRAMEWORKS[:3]:
        assert table(tmp_path / framework) == table(trained(framework, False))
    assert [row[:3] for row in table(tmp_path / "keras")] == [row[:3] for row in table(trained("keras", False))]


@pytest.mark.parametrize(
    ("backend", "as_second_process"),
    [
        ("jax", "import jax; jax.process_index = lambda *_: 1"),
        ("torch", SECOND_TORCH_PROCESS),
    ],
    ids=["jax", "torch"],
)
def test_keras_on_other_backends(tmp_path, backend, as_second_process):
    source = f"""
training.keras(sys.argv[1] + "/theirs", False)
model = training.keras(sys.argv[1] + "/ours", True)
{as_second_process}
from tfwire.integrations.keras import Callback
model.fit(training.X, training.Y, callbacks=[Callback(sys.argv[1] + "/second", 1)], validation_split=0.5, verbose=0)
"""
    python(source, tmp_path, KERAS_BACKEND=backend, JAX_PLATFORMS="cpu")
    assert table(tmp_path / "ours") == table(tmp_path / "theirs")
    assert not (tmp_path / "second").exists()


@pytest.mark.parametrize(
    ("jobs", "task", "logs"),
    [
        (["worker"], ("worker", 0), True),
        (["worker"], ("worker", 1), False),
        (["chief", "worker"], ("worker", 0), False),
    ],
)
def test_keras_logs_on_the_chief_of_a_tensorflow_cluster(tmp_path, jobs, task, logs):
    import tensorflow as tf

    from tfwire.integrations.keras import Callback

    spec = tf.train.ClusterSpec({job: ["unused", "unused"] for job in jobs})
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(spec, task_type=task[0], task_id=task[1])
    callback = Callback(tmp_path)
    callback.set_model(SimpleNamespace(distribute_strategy=SimpleNamespace(cluster_resolver=resolver), optimizer=None))
    callback.on_epoch_end(0, {"loss": 1.0})
    assert bool(os.listdir(tmp_path)) == logs


def test_keras_trains_on_past_what_cannot_be_logged(tmp_path):
    import keras

    from tfwire.integrations.keras import Callback

    model = keras.Sequential(
        [keras.Input([4]), keras.layers.Dense(2, kernel_initializer=keras.initializers.Constant(np.nan))]
    )
    model.compile("sgd", "mse", metrics=[keras.metrics.F1Score()])
    with pytest.warns(TfwireWarning) as caught:
        model.fit(training.X, training.X[:, :2], callbacks=[Callback(tmp_path, 1)], verbose=0)
    assert all(any(cause in str(warning.message) for warning in caught) for cause in ("2 values", "is finite"))
    assert tfwire.read_scalars(tmp_path)["tag"].to_pylist() == ["epoch_loss", "epoch_learning_rate"]


def test_lightnings_options_and_numbering(tmp_path):
    options = {"name": "sweep", "prefix": "p", "sub_dir": "sub", "default_hp_metric": False, "log_graph": True}
    for ours in (True, False):
        (tmp_path / str(ours) / "sweep" / "version_7").mkdir(parents=True)
        trainer = training.lightning(tmp_path / str(ours), ours, **options)
        assert trainer.log_dir == str(tmp_path / str(ours) / "sweep" / "version_8" / "sub")
        assert any(event.graph_def for event in tfwire.read_events(trainer.log_dir))
    assert table(tmp_path / "True") == table(tmp_path / "False")
    assert layout(tmp_path / "True") == layout(tmp_path / "False")


def test_lightning_logs_on_rank_zero_only_and_survives_spawning(tmp_path, monkeypatch):
    from lightning.pytorch.utilities import rank_zero_only

    from tfwire.integrations.lightning import Logger

    def use(logger):
        logger.log_hyperparams({"lr": 1})
        logger.log_metrics({"loss": 1}, 1)
        logger.experiment.add_text("note", "text")
        logger.finalize("success")

    logger = Logger(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(rank_zero_only, "rank", 1)
        use(logger)
    assert os.listdir(tmp_path) == []
    use(logger)
    use(pickle.loads(pickle.dumps(logger)))
    assert tfwire.read_scalars(tmp_path, tags="loss")["run"].to_pylist() == ["lightning_logs/version_0"] * 2


def test_lightning_gives_a_store_no_file_for_each_step(tmp_path):
    training.lightning(url := f"memory://{tmp_path.name}", True)
    assert len(tfwire.read_scalars(url, tags="loss_step")) == 8
    assert len(tfwire.list_runs(url)["lightning_logs/version_0"]) == 3


def test_transformers_logs_on_the_first_process_only_and_each_trial_apart(tmp_path):
    from transformers import TrainerState, TrainingArguments

    from tfwire.integrations.transformers import Callback

    arguments, callback = TrainingArguments(str(tmp_path / "out"), report_to="none"), Callback(tmp_path / "logs")

    def train(**state):
        callback.on_train_begin(arguments, TrainerState(**state), None)
        callback.on_log(arguments, TrainerState(**state), None, logs={"loss": np.float32(1)})
        callback.on_train_end(arguments, TrainerState(**state), None)

    train(is_world_process_zero=False)
    assert not (tmp_path / "logs").exists()
    for name in ("first", None, None):
        train(is_hyper_param_search=True, trial_name=name)
    assert tfwire.read_scalars(tmp_path / "logs")["run"].to_pylist() == ["first", "trial_1", "trial_2"]


def test_sb3_logs_on_rank_zero_only(tmp_path, monkeypatch):
    import torch

    from tfwire.integrations.sb3 import OutputFormat

    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    for rank in (1, 0):
        monkeypatch.setattr(torch.distributed, "get_rank", lambda rank=rank: rank)
        output = OutputFormat(tmp_path, "PPO")
        output.write({"rank": rank}, {"rank": ("",)})
        output.close()
    assert table(tmp_path) == [("PPO_1", "rank", 0, "0.0")]
