"""An output format for stable-baselines3, in place of `tensorboard_log=`."""

# mypy: allow-subclassing-any

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.logger import Figure, HParam, Image, KVWriter, Video

from tfwire.events.writer import SummaryWriter
from tfwire.events.writer.dashboards import hparams_values
from tfwire.files import Location, PathArg, locate
from tfwire.integrations._shared import flush_if_local, torch_rank


def _numbered(folder: Location, name: str, resume: bool) -> Location:
    """The next of the folders `<name>_1`, `<name>_2` and so on or, to resume, the last."""
    entries = folder.listdir() if folder.exists() else []
    matches = (re.fullmatch(rf"{re.escape(name)}_([0-9]+)", entry.location.name) for entry in entries)
    last = max((int(match[1]) for match in matches if match), default=0)
    return folder / f"{name}_{last if resume else last + 1}"


class OutputFormat(KVWriter):
    """Logs a stable-baselines3 run for TensorBoard, with the tags of `TensorBoardOutputFormat`.

        model.set_logger(Logger(None, [OutputFormat("runs", "PPO")]))

    Without `name`, the files go into `folder` itself. With it they go into `<folder>/<name>_<number>`, as for
    `tb_log_name`: a new folder or, with `resume`, the latest. `writer` is the `tfwire.SummaryWriter`.
    It is None on every rank of a torch process group but the first.
    """

    def __init__(
        self, folder: PathArg, name: str | None = None, *, resume: bool = False, flush_secs: float = 120
    ) -> None:
        self.writer: SummaryWriter | None = None
        if torch_rank() == 0:
            place = locate(folder)
            self.writer = SummaryWriter(_numbered(place, name, resume) if name else place, flush_secs=flush_secs)

    def write(self, key_values: Mapping[str, Any], key_excluded: Mapping[str, Any], step: int = 0) -> None:
        if not (writer := self.writer):
            return
        for tag, value in sorted(key_values.items()):
            if "tensorboard" in (key_excluded.get(tag) or ()):
                continue
            if isinstance(value, str):
                writer.add_text(tag, value, step)
            elif isinstance(value, int | float | np.number | np.bool_):
                writer.add_scalar(tag, value, step)
            elif isinstance(value, torch.Tensor | np.ndarray):
                writer.add_histogram(tag, value, step)
            elif isinstance(value, Video):
                writer.add_video(tag, value.frames, step, value.fps)
            elif isinstance(value, Figure):
                writer.add_figure(tag, value.figure, step, value.close)
            elif isinstance(value, Image):
                writer.add_image(tag, value.image, step, dataformats=value.dataformats)
            elif isinstance(value, HParam):
                writer.file_writer.add_values(hparams_values(value.hparam_dict, value.metric_dict))
        flush_if_local(writer)

    def close(self) -> None:
        if self.writer:
            self.writer.close()
