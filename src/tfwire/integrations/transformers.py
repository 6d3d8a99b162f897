"""A callback for transformers' `Trainer`, in place of `report_to="tensorboard"`."""

# mypy: allow-subclassing-any

import os
from collections.abc import Mapping
from numbers import Real
from typing import Any

from transformers import TrainerCallback

from tfwire.events.writer import SummaryWriter
from tfwire.events.writer.runs import dated_folder
from tfwire.integrations._shared import flush_if_local, leave_out


def _tag(name: str) -> str:
    phase, _, rest = name.partition("_")
    return f"{phase}/{rest}" if phase in ("eval", "test") and rest else f"train/{name}"


class Callback(TrainerCallback):
    """Logs a `Trainer` for TensorBoard, with the tags and folders of `TensorBoardCallback`.

        trainer = Trainer(model, arguments, callbacks=[Callback()], ...)

    `log_dir` is by default the variable `TENSORBOARD_LOGGING_DIR`, or else `<output_dir>/runs/<date>_<host>`.
    `writer` is the `tfwire.SummaryWriter`. It is None until something is logged, and on every process but the first.
    """

    def __init__(self, log_dir: str | os.PathLike[str] | None = None, *, flush_secs: float = 120) -> None:
        self.log_dir = log_dir or os.environ.get("TENSORBOARD_LOGGING_DIR")
        self.writer: SummaryWriter | None = None
        self._flush_secs = flush_secs
        self._trials = 0

    def _open(self, arguments: Any, *trial: str) -> SummaryWriter:
        # Before version 5, transformers has the folder among its arguments.
        given = self.log_dir or getattr(arguments, "logging_dir", None)
        folder = os.path.join(given or os.path.join(arguments.output_dir, dated_folder()), *trial)
        self.writer = SummaryWriter(folder, flush_secs=self._flush_secs)
        return self.writer

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        if not state.is_world_process_zero:
            return
        if state.is_hyper_param_search:
            self._open(args, state.trial_name or f"trial_{self._trials}")
            self._trials += 1
        writer = self.writer or self._open(args)
        writer.add_text("args", args.to_json_string())
        if hasattr(config := getattr(model, "config", None), "to_json_string"):
            writer.add_text("model_config", config.to_json_string())  # type: ignore[union-attr]

    def on_log(self, args: Any, state: Any, control: Any, logs: Mapping[str, Any] | None = None, **_: Any) -> None:
        if not state.is_world_process_zero:
            return
        writer = self.writer or self._open(args)
        for name, value in (logs or {}).items():
            if isinstance(value, Real):
                writer.add_scalar(_tag(name), value, state.global_step)
            elif isinstance(value, str):
                writer.add_text(_tag(name), value, state.global_step)
            else:
                leave_out(name, f"it is a {type(value).__name__}, and not a number or a text")
        flush_if_local(writer)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.writer:
            self.writer.close()
