"""The statistics equal scipy's and pandas', and what the frameworks record is understood as they meant it."""

import argparse
import pathlib

import lightning
import numpy as np
import pyarrow as pa
import pytest
import torch
from lightning.pytorch.loggers import TensorBoardLogger
from scipy import stats
from torch.utils.tensorboard import SummaryWriter

import tfwire
from tests.events.analysis.sweeps import check_frames
from tests.logs import points
from tfwire.events.analysis.statistics import smoothed, student_quantile

pytestmark = pytest.mark.filterwarnings("ignore::tfwire.TfwireWarning")


def test_the_student_quantile_equals_scipys():
    freedoms = [*range(1, 300), 999, 1000, 19_999, 100_000]
    np.testing.assert_allclose(list(map(student_quantile, freedoms)), stats.t.ppf(0.975, freedoms), rtol=1e-9)


def test_the_intervals_equal_scipys(cases):
    folder = cases / "frameworks/lightning-sweep"
    frame = tfwire.join_hparams(tfwire.read_scalars(folder, tags="val_loss"), tfwire.read_hparams(folder)).to_pandas()
    for row in tfwire.compare_runs(folder, by="lr", metrics="val_loss:min").to_pylist()[:2]:
        lowest = frame[frame.lr == row["lr"]].groupby("run", observed=True).value.min()
        expected = stats.t.interval(0.95, len(lowest) - 1, lowest.mean(), stats.sem(lowest))
        assert (row["ci_low"], row["ci_high"], row["std"]) == pytest.approx((*expected, lowest.std()), rel=1e-10)


@pytest.mark.parametrize("weight", [0.01, 0.6, 0.9999])
def test_smoothing_equals_pandas(weight):
    sizes = np.array([1, 70_000, 3, 513])
    frame = pa.table({"run": np.arange(4).repeat(sizes), "x": np.random.default_rng(0).random(sizes.sum())}).to_pandas()
    expected = frame.groupby("run").x.ewm(alpha=1 - weight).mean()
    np.testing.assert_allclose(smoothed(frame.x.to_numpy(), weight, sizes), expected, rtol=1e-10)


def test_pandas_frames_give_what_tables_give(cases):
    check_frames(cases, pa.Table.to_pandas)


class Model(lightning.LightningModule):
    def __init__(self, lr, seed, optimizer, activation, data_dir, extra):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, batch):
        self.log("loss", loss := self.layer(batch).square().mean())
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


@pytest.mark.parametrize("in_events", [True, False])
def test_a_lightning_sweep_with_python_objects_and_a_resume(tmp_path, in_events):
    def fit(lr, seed, epochs=2, **options):
        model = Model(
            lr, seed, {"betas": (0.9, 0.99)}, torch.nn.ReLU, pathlib.Path("data"), argparse.Namespace(depth=2)
        )
        logger = TensorBoardLogger(tmp_path, "sweep", default_hp_metric=in_events)
        quiet = {"enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(max_epochs=epochs, logger=logger, log_every_n_steps=2, accelerator="cpu", **quiet)
        trainer.fit(model, torch.utils.data.DataLoader(torch.ones(4, 1)), **options)
        return trainer.checkpoint_callback.best_model_path

    *_, last = [fit(lr, seed, 3 if (lr, seed) != (0.1, 1) else 2) for lr in (1e-5, 0.1) for seed in (0, 1)]
    fit(0.1, 1, 3, ckpt_path=last, weights_only=False)
    table = tfwire.compare_runs(tmp_path / "sweep", metrics="loss:at=11")
    assert points(table, "lr", "count", "runs") == [(1e-5, 2, 2), (0.1, 2, 2)]
    row = tfwire.read_hparams(tmp_path / "sweep").to_pylist()[0]
    assert row["extra/depth"] == 2 and "ReLU" in row["activation"] and "0.99" in row["optimizer/betas"]


def test_the_sub_folders_of_torchs_writer_are_one_run(tmp_path):
    for lr, seed in np.ndindex(2, 2):
        with SummaryWriter(tmp_path / f"job{lr}{seed}") as writer:
            writer.add_scalars("loss", {"train": 1, "val": lr + seed}, 0)
            writer.add_hparams({"lr": lr, "seed": seed}, {"accuracy": seed})
    table = tfwire.compare_runs(tmp_path, metrics=["loss_val/loss", "accuracy"])
    assert points(table, "lr", "mean", "runs") == [(0, 0.5, 2), (0, 0.5, 2), (1, 1.5, 2), (1, 0.5, 2)]
