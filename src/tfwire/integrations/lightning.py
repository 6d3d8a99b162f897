"""A logger for Lightning, in place of its `TensorBoardLogger`."""

# mypy: allow-subclassing-any, allow-untyped-decorators

from __future__ import annotations

import dataclasses
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.util import find_spec
from numbers import Number
from typing import TYPE_CHECKING, Any

from tfwire.events.writer import SummaryWriter
from tfwire.events.writer.dashboards import hparams_values
from tfwire.files import locate
from tfwire.integrations._shared import flush_if_local

# Lightning comes as two packages whose classes do not mix, so this takes the one that the program uses.
if TYPE_CHECKING or "lightning" in sys.modules or ("pytorch_lightning" not in sys.modules and find_spec("lightning")):
    from lightning.pytorch.core.saving import save_hparams_to_yaml
    from lightning.pytorch.loggers import CSVLogger
    from lightning.pytorch.loggers.logger import rank_zero_experiment
    from lightning.pytorch.utilities import rank_zero_only
else:
    from pytorch_lightning.core.saving import save_hparams_to_yaml
    from pytorch_lightning.loggers import CSVLogger
    from pytorch_lightning.loggers.logger import rank_zero_experiment
    from pytorch_lightning.utilities import rank_zero_only


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Hyperparameters as Lightning's logger names them: nested names are joined by slashes, and objects are text."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    elif isinstance(value, Namespace):
        value = vars(value)
    elif isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flattened(f"{name}/{key}", inner)
    else:
        yield name, value if isinstance(value, int | float) or _is_numeric_array(value) else str(value)


def _is_numeric_array(value: Any) -> bool:
    return hasattr(value, "is_floating_point") or (hasattr(value, "ndim") and isinstance(value, Number))


class Logger(CSVLogger):
    """Logs a Lightning run for TensorBoard, with the arguments, tags and folders of `TensorBoardLogger`.

        trainer = Trainer(logger=Logger("logs"))

    `experiment` is a `tfwire.SummaryWriter`, which gets any further keyword arguments.
    """

    # No CSV is written. That logger is the base because it numbers the `version_N` folders without needing
    # tensorboard, and because `Trainer.log_dir` is the run's own folder only for it and for `TensorBoardLogger`.

    def __init__(
        self,
        save_dir: str | os.PathLike[str],
        name: str | None = "lightning_logs",
        version: int | str | None = None,
        log_graph: bool = False,
        default_hp_metric: bool = True,
        prefix: str = "",
        sub_dir: str | os.PathLike[str] | None = None,
        **writer_options: Any,
    ) -> None:
        super().__init__(save_dir, name, version)
        self.sub_dir = None if sub_dir is None else os.fspath(sub_dir)
        self.hparams: dict[str, Any] = {}
        self._wants_graph, self._wants_hp_metric = log_graph, default_hp_metric
        self._tag_prefix = prefix and f"{prefix}-"
        self._writer_options = writer_options
        self._has_yaml = False

    @property
    def log_dir(self) -> str:
        folder = os.path.join(super().log_dir, self.sub_dir) if self.sub_dir else super().log_dir
        return str(os.path.expanduser(os.path.expandvars(folder)))

    @cached_property
    def _writer(self) -> SummaryWriter:
        return SummaryWriter(self.log_dir, **self._writer_options)

    @property
    @rank_zero_experiment
    def experiment(self) -> SummaryWriter:
        """The writer, for images, histograms and the like. On the other ranks, its methods do nothing."""
        return self._writer

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        for name, value in metrics.items():
            add = self._writer.add_scalars if isinstance(value, Mapping) else self._writer.add_scalar
            add(self._tag_prefix + name, value, step)

    @rank_zero_only
    def log_hyperparams(self, params: Any, metrics: Any = None, step: int | None = None) -> None:
        """`metrics` names the tags that TensorBoard's HParams tab shows, with a first value for each."""
        given = vars(params) if isinstance(params, Namespace) else params or {}
        self.hparams.update(given)
        if metrics is None:
            metrics = {"hp_metric": -1} if self._wants_hp_metric else {}
        elif not isinstance(metrics, Mapping):
            metrics = {"hp_metric": metrics}
        # TensorBoard takes a run's first list of metrics, so an empty one would hide those of a later call.
        if metrics:
            self.log_metrics(metrics, step)
            chosen = dict(pair for name, value in given.items() for pair in _flattened(str(name), value))
            tags = dict.fromkeys(self._tag_prefix + name for name in metrics)
            self._writer.file_writer.add_values(hparams_values(chosen, tags), step)

    @rank_zero_only
    def log_graph(self, model: Any, input_array: Any = None) -> None:
        inputs = model.example_input_array if input_array is None else input_array
        if self._wants_graph and inputs is not None:
            self._writer.add_graph(model, model.transfer_batch_to_device(inputs, model.device, 0))

    @rank_zero_only
    def save(self) -> None:
        flush_if_local(self._writer)
        if not self._has_yaml:
            file = os.path.join(self.log_dir, "hparams.yaml")
            if not locate(file).exists():
                save_hparams_to_yaml(file, self.hparams)
            self._has_yaml = True

    @rank_zero_only
    def finalize(self, status: str) -> None:
        if status == "success":
            self.save()
        if "_writer" in vars(self):
            self._writer.close()
