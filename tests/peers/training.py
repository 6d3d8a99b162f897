"""A tiny seeded training in each framework, logged into a folder by the framework's own logger or by ours."""

import argparse
import dataclasses
import importlib

import numpy as np

X = np.random.default_rng(0).random((32, 4), np.float32)
Y = X.sum(1, keepdims=True)


@dataclasses.dataclass
class Schedule:
    warmup: int = 5


def lightning(folder, ours, package="lightning.pytorch", **options):
    import torch

    pl = importlib.import_module(package)

    class Model(pl.LightningModule):
        def __init__(self, **settings):
            super().__init__()
            self.save_hyperparameters(settings)
            self.layer, self.example_input_array = torch.nn.Linear(4, 1), torch.ones(1, 4)

        def forward(self, x):
            return self.layer(x)

        def step(self, name, batch):
            self.log(name, loss := torch.nn.functional.mse_loss(self(batch[0]), batch[1]), on_epoch=True)
            return loss

        def training_step(self, batch):
            return self.step("loss", batch)

        def validation_step(self, batch):
            self.step("val/loss", batch)

        def test_step(self, batch):
            self.step("test_loss", batch)

        def on_train_epoch_end(self):
            self.logger.experiment.add_histogram("weights", self.layer.weight, self.global_step)
            self.logger.log_metrics({"pair": {"a": 1, "b": 2}}, self.global_step)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    if ours:
        from tfwire.integrations.lightning import Logger
    else:
        Logger = pl.loggers.TensorBoardLogger
    torch.manual_seed(0)
    data = torch.utils.data.DataLoader(list(zip(X, Y, strict=True)), batch_size=8)
    nested = {"net": {"sizes": [4, 1], "blocks": [{"width": 2}]}, "cli": argparse.Namespace(seed=1), "plan": Schedule()}
    model = Model(lr=0.1, name="tiny", nothing=None, scale=np.float32(0.5), **nested)
    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    trainer = pl.Trainer(logger=Logger(folder, **options), max_epochs=2, log_every_n_steps=1, **quiet)
    trainer.fit(model, data, data)
    trainer.test(model, data, verbose=False)
    return trainer


def transformers(folder, ours):
    import torch
    from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

    torch.manual_seed(0)
    sizes = {"vocab_size": 10, "hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = BertForSequenceClassification(BertConfig(intermediate_size=4, **sizes))
    data = [{"input_ids": (row * 10).astype(int).tolist(), "labels": int(row[0] > 0.5)} for row in X]
    steps = {"max_steps": 4, "logging_steps": 1, "eval_steps": 2, "eval_strategy": "steps", "save_strategy": "no"}
    arguments = TrainingArguments(str(folder), report_to="none" if ours else "tensorboard", use_cpu=True, **steps)
    callbacks = [importlib.import_module("tfwire.integrations.transformers").Callback()] if ours else []
    trainer = Trainer(model, arguments, train_dataset=data, eval_dataset=data, callbacks=callbacks)
    trainer.train()
    trainer.evaluate(metric_key_prefix="test")
    trainer.log({"note": "done"})
    return trainer


def sb3(folder, ours):
    import torch
    from matplotlib.figure import Figure
    from stable_baselines3 import PPO
    from stable_baselines3.common import logger

    model = PPO("MlpPolicy", "CartPole-v1", n_steps=64, n_epochs=1, seed=0, tensorboard_log=None if ours else folder)
    for resume in (False, False, True):
        if ours:
            from tfwire.integrations.sb3 import OutputFormat

            model.set_logger(logger.Logger(None, [OutputFormat(folder, "PPO", resume=resume)]))
        model.learn(128, reset_num_timesteps=not resume)
        model.logger.close() if not resume else None
    values = {
        "text": "done",
        "tensor": torch.arange(5.0),
        "array": np.arange(3),
        "image": logger.Image(np.ones((2, 2, 3)), "HWC"),
        "figure": logger.Figure(Figure((1, 1)), close=True),
        "hparams": logger.HParam({"lr": 0.1, "policy": "mlp"}, {"rollout/ep_rew_mean": 0}),
    }
    for name, value in values.items():
        model.logger.record(name, value)
    model.logger.record("hidden", 1, exclude="tensorboard")
    model.logger.dump(1000)
    model.logger.close()


def keras(folder, ours, **options):
    import keras

    if ours:
        from tfwire.integrations.keras import Callback
    else:
        Callback = keras.callbacks.TensorBoard
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input([4]), keras.layers.Dense(1, name="out")], name="tiny")
    model.compile("sgd", "mse", metrics=["mae"])
    # Keras's callback drops an epoch's metrics unless `update_freq` divides its batches.
    callback = Callback(
        str(folder), **{"histogram_freq": 2, "update_freq": 2, "write_steps_per_second": True} | options
    )
    model.fit(X, Y, batch_size=8, epochs=3, validation_data=(X, Y), callbacks=[callback], shuffle=False, verbose=0)
    model.evaluate(X[:16], Y[:16], batch_size=8, callbacks=[callback], verbose=0)
    return model
