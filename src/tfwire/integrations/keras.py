"""A callback for Keras 3 on any backend, in place of `keras.callbacks.TensorBoard`."""

# mypy: allow-subclassing-any

import sys
import time
from collections.abc import Mapping
from typing import Any, Literal

import keras
import numpy as np

from tfwire.errors import UsageError
from tfwire.events.writer import SummaryWriter
from tfwire.files import PathArg, locate
from tfwire.integrations._shared import flush_if_local, leave_out, torch_rank
from tfwire.protos import DT_STRING, Summary, SummaryMetadata, TensorProto

# As in `tf.summary.histogram`.
_BUCKETS = 30
type Logs = Mapping[str, Any] | None


def _is_first_process(model: Any) -> bool:
    backend = keras.backend.backend()
    if backend == "jax":
        return bool(sys.modules["jax"].process_index() == 0)
    if backend != "tensorflow":
        return torch_rank() == 0
    cluster = model.distribute_strategy.cluster_resolver
    if not (cluster and cluster.task_type):
        return True
    first = "chief" if "chief" in cluster.cluster_spec().jobs else "worker"
    return cluster.task_type == first and not cluster.task_id


def _learning_rates(optimizer: Any) -> dict[str, Any]:
    # Mixed precision wraps the optimizer, and `MultiOptimizer` holds several.
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    if hasattr(optimizer, "optimizers"):
        return {f"learning_rate_{inner.name}": inner.learning_rate for inner in optimizer.optimizers}
    return {"learning_rate": optimizer.learning_rate} if hasattr(optimizer, "learning_rate") else {}


class Callback(keras.callbacks.Callback):
    """Logs `fit` and `evaluate` for TensorBoard, with the tags and the folders `train` and `validation` of Keras's own.

        model.fit(x, y, callbacks=[Callback("logs")])

    Args:
        log_dir: A folder or an fsspec URL.
        histogram_freq: Log a histogram of each weight every so many epochs, or never if 0.
        write_graph: Log the layers of a Sequential or Functional model, for TensorBoard's Graphs tab.
        write_steps_per_second: Log the speed as well.
        update_freq: Also log the training metrics after each "batch", or every so many batches.
        flush_secs: For a URL, the seconds that a record may wait.
    """

    def __init__(
        self,
        log_dir: PathArg = "logs",
        histogram_freq: int = 0,
        write_graph: bool = True,
        *,
        write_steps_per_second: bool = False,
        update_freq: int | Literal["epoch", "batch"] = "epoch",
        flush_secs: float = 120,
    ) -> None:
        super().__init__()
        every = {"epoch": 0, "batch": 1}.get(str(update_freq), update_freq)
        if not isinstance(every, int) or every < 0:
            raise UsageError(f"update_freq must be 'epoch', 'batch' or a number of batches, not {update_freq!r}")
        self.log_dir, self.histogram_freq, self.write_graph = log_dir, histogram_freq, write_graph
        self.write_steps_per_second, self._every = write_steps_per_second, every
        # Unless batches are logged, Keras need not wait for each batch's results before it starts the next.
        self.async_safe = not every
        self._flush_secs = flush_secs
        self._writers: dict[str, SummaryWriter] = {}
        self._is_first, self._is_fitting, self._batches = True, False, 0

    def _writer(self, run: str) -> SummaryWriter:
        if run not in self._writers:
            folder = locate(self.log_dir) / run
            self._writers[run] = SummaryWriter(folder, flush_secs=self._flush_secs)
        return self._writers[run]

    def _log(self, run: str, pattern: str, metrics: Mapping[str, Any], step: int) -> None:
        if not (self._is_first and metrics):
            return
        writer = self._writer(run)
        for name, value in metrics.items():
            number = value if isinstance(value, float) else keras.ops.convert_to_numpy(value)
            if np.size(number) == 1:
                writer.add_scalar(pattern.format(name), number, step, new_style=True)
            else:
                leave_out(name, f"it has {np.size(number)} values, and a curve takes one")
        flush_if_local(writer)

    def _iterations(self) -> int:
        return int(keras.ops.convert_to_numpy(self.model.optimizer.iterations))

    def _close(self) -> None:
        for writer in self._writers.values():
            writer.close()

    def set_model(self, model: Any) -> None:
        super().set_model(model)
        self._is_first, self._is_fitting = _is_first_process(model), False

    def on_train_begin(self, logs: Logs = None) -> None:
        self._is_fitting, self._batches = True, 0
        if self._is_first and self.write_graph and type(self.model).__name__ in ("Functional", "Sequential"):
            self._log_layers()

    def _log_layers(self) -> None:
        try:
            layers = self.model.to_json().encode()
        except Exception as error:  # A custom layer's `get_config` may raise anything.
            return leave_out("keras", f"the model has no JSON form ({error})")
        plugin = SummaryMetadata.PluginData(plugin_name="graph_keras_model", content=b"1")
        tensor = TensorProto(dtype=DT_STRING, string_val=[layers])
        value = Summary.Value(tag="keras", tensor=tensor, metadata=SummaryMetadata(plugin_data=plugin))
        self._writer("train").file_writer.add_values([value])

    def on_train_end(self, logs: Logs = None) -> None:
        self._is_fitting = False
        self._close()

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        if self.write_steps_per_second:
            self._epoch_start = (time.perf_counter(), self._iterations())

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if logs:
            train = {name: value for name, value in logs.items() if not name.startswith("val_")}
            validation = {name.removeprefix("val_"): value for name, value in logs.items() if name not in train}
            train |= _learning_rates(self.model.optimizer)
            if self.write_steps_per_second:
                start, iterations = self._epoch_start
                train["steps_per_second"] = (self._iterations() - iterations) / (time.perf_counter() - start)
            self._log("train", "epoch_{}", train, epoch)
            self._log("validation", "epoch_{}", validation, epoch)
        if self._is_first and self.histogram_freq and epoch % self.histogram_freq == 0:
            self._log_weights(epoch)

    def _log_weights(self, epoch: int) -> None:
        for weight in (weight for layer in self.model.layers for weight in layer.weights):
            tag = f"{weight.path.replace(':', '_')}/histogram"
            try:
                self._writer("train").add_histogram(tag, keras.ops.convert_to_numpy(weight), epoch, _BUCKETS)
            except UsageError as error:  # A run that has diverged has no finite weights.
                leave_out(tag, str(error.__cause__))

    def on_train_batch_begin(self, batch: int, logs: Logs = None) -> None:
        self._batches += 1
        self._batch_start = time.perf_counter()

    def on_train_batch_end(self, batch: int, logs: Logs = None) -> None:
        if self._every and self._batches % self._every == 0:
            speed = {"steps_per_second": 1 / (time.perf_counter() - self._batch_start)}
            self._log(
                "train", "batch_{}", {**(speed if self.write_steps_per_second else {}), **(logs or {})}, self._batches
            )

    def on_test_end(self, logs: Logs = None) -> None:
        if logs and hasattr(self.model.optimizer, "iterations"):
            self._log("validation", "evaluation_{}_vs_iterations", logs, self._iterations())
        if not self._is_fitting:
            self._close()
