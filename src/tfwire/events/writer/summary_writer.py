"""The methods of `torch.utils.tensorboard.SummaryWriter`, with the same names, arguments and defaults."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from tfwire.events.plugins import FILE_VERSION
from tfwire.events.writer import dashboards
from tfwire.events.writer.file_writer import FileWriter
from tfwire.events.writer.runs import RunWriters, dated_folder
from tfwire.events.writer.values import Refusing, summary_event, to_float, to_step, to_tag
from tfwire.files import PathArg, StorageOptions
from tfwire.files.workers import map_all
from tfwire.protos import Event, SessionLog, Summary

# Past this many sub-runs, files are opened for each write, so that the process keeps descriptors for its own work.
MAX_OPEN_SUB_RUNS = 128


class SummaryWriter(RunWriters):
    """Writes TensorBoard logs, in place of `torch.utils.tensorboard.SummaryWriter`.

        with SummaryWriter("runs/baseline") as writer:
            writer.add_scalar("loss", loss, step)

    Values may be Python numbers, NumPy arrays, or tensors of torch, JAX or TensorFlow. A wrong one raises `UsageError`
    and writes nothing. On a local disk, whatever a call logged is with the operating system once it returns.
    Threads can share a writer, and forked or spawned workers write files of their own.

    Args:
        log_dir: A folder or an fsspec URL. The default is `runs/<date>_<host><comment>`.
        comment: Ends the name of the default folder.
        purge_step: Marks a restart at this step, which supersedes earlier points from there on.
        max_queue: For a URL, the MiB of records that may wait before a call publishes them.
        flush_secs: For a URL, the seconds that a record may wait.
        filename_suffix: Ends the name of each event file.
        storage_options: Passed to fsspec.
    """

    def __init__(
        self,
        log_dir: PathArg | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
        *,
        storage_options: StorageOptions = None,
    ) -> None:
        self.log_dir, self.purge_step = log_dir or dated_folder() + comment, purge_step
        settings = (max_queue, flush_secs, filename_suffix)
        super().__init__(FileWriter(self.log_dir, *settings, storage_options=storage_options), *settings)
        self.file_writer.reopen()
        if purge_step is not None:
            with Refusing("purge_step"):
                events = [Event(file_version=FILE_VERSION), Event(session_log=SessionLog(status=SessionLog.START))]
                self.file_writer.add_events(events, purge_step)

    def get_logdir(self) -> PathArg:
        """The log directory, as it was given."""
        return self.log_dir

    @cached_property
    def default_bins(self) -> list[float]:
        """The edges that `bins="tensorflow"` stands for. They can be replaced."""
        from tfwire.events.writer.histograms import DEFAULT_EDGES

        return list(DEFAULT_EDGES.tolist())

    def _add(self, value: Summary.Value, step: Any = None, walltime: Any = None) -> None:
        self.file_writer.add_events([summary_event(value)], step, walltime)

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Log one number: as float32 or, with `double_precision`, as float64. `new_style` stores it as a tensor."""
        as_tensor = new_style or double_precision
        self.file_writer.add_scalar(tag, scalar_value, global_step, walltime, as_tensor, double_precision)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Mapping[Any, Any], global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Log numbers for one chart. Each key is a sub-run, `<main_tag>_<key>`, with `main_tag` as its tag."""
        with Refusing(main_tag):
            prefix = to_tag(main_tag).replace("/", "_")
            points = [
                (self._sub_run(f"{prefix}_{key}"), to_float(value)) for key, value in dict(tag_scalar_dict).items()
            ]
        walltime = time.time() if walltime is None else walltime
        crowded = len(self._sub_runs) > MAX_OPEN_SUB_RUNS and self.file_writer.folder.is_local

        def add(point: tuple[FileWriter, float]) -> None:
            writer, number = point
            writer.add_scalar(main_tag, number, global_step, walltime, False, False)
            if crowded:
                writer.flush()

        # One sub-run's failure must not cost the others their points.
        map_all(add, points, 1)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Mapping[str, Iterable[Any]] | None = None,
        run_name: str | os.PathLike[str] | None = None,
        global_step: Any = None,
    ) -> None:
        """Log hyperparameters and their results in the sub-run `run_name`: by default the time; "." is this run."""
        with Refusing("hparams"):
            values = dashboards.hparams_values(hparam_dict, metric_dict, hparam_domain_discrete)
            values += dashboards.metric_values(metric_dict)
            writer = self._new_writer(os.fspath(run_name or str(time.time())))
            writer.add_values(values, global_step)
        if writer is not self.file_writer:
            writer.close()

    def add_tensor(self, tag: str, tensor: Any, global_step: Any = None, walltime: float | None = None) -> None:
        """Log an array with its dtype and shape. TensorBoard does not show it; `tfwire.read_tensors` reads it."""
        from tfwire.events.writer.tensors import tensor_value

        with Refusing(tag):
            self._add(tensor_value(tag, tensor), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        """Log a distribution. `bins` is as for `numpy.histogram`, and `max_bins` merges them into about that many."""
        from tfwire.events.writer.histograms import histogram_value

        with Refusing(tag):
            value = histogram_value(tag, values, bins, max_bins, vars(self).get("default_bins"))
            self._add(value, global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: Any,
        max: Any,
        num: Any,
        sum: Any,
        sum_squares: Any,
        bucket_limits: Any,
        bucket_counts: Any,
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log a histogram that is counted already. Each limit is the right edge of its bucket."""
        from tfwire.events.writer.histograms import raw_histogram_value

        with Refusing(tag):
            statistics = {"min": min, "max": max, "num": num, "sum": sum, "sum_squares": sum_squares}
            self._add(raw_histogram_value(tag, bucket_limits, bucket_counts, statistics), global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log an image of floats from 0 to 1, or of integers from 0 to 255. `dataformats` names its axes."""
        from tfwire.events.writer.images import image_value

        with Refusing(tag):
            self._add(image_value(tag, img_tensor, dataformats), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Log a batch of images as one grid, up to eight wide."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: str | Sequence[str] | None = None,
    ) -> None:
        """Log an image with a red box for each row of xmin, ymin, xmax, ymax. Further columns are ignored."""
        from tfwire.events.writer.images import boxes_value

        with Refusing(tag):
            self._add(boxes_value(tag, img_tensor, box_tensor, rescale, dataformats, labels), global_step, walltime)

    def add_figure(
        self, tag: str, figure: Any, global_step: Any = None, close: bool = True, walltime: float | None = None
    ) -> None:
        """Log a matplotlib figure as an image, or a list of figures as a grid."""
        from tfwire.events.writer.images import figure_value

        with Refusing(tag):
            self._add(figure_value(tag, figure, close), global_step, walltime)

    def add_video(
        self, tag: str, vid_tensor: Any, global_step: Any = None, fps: float = 4, walltime: float | None = None
    ) -> None:
        """Log clips of shape [batch, time, channels, height, width] side by side, as an animated GIF."""
        from tfwire.events.writer.images import video_value

        with Refusing(tag):
            self._add(video_value(tag, vid_tensor, fps), global_step, walltime)

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: Any = None,
        sample_rate: float = 44100,
        walltime: float | None = None,
    ) -> None:
        """Log one channel of sound: floats from -1 to 1, or int16."""
        from tfwire.events.writer.audio import audio_value

        with Refusing(tag):
            self._add(audio_value(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_text(self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None) -> None:
        """Log Markdown, under the tag `<tag>/text_summary`."""
        with Refusing(tag):
            self._add(dashboards.text_value(tag, text_string), global_step, walltime)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log the precision-recall curve of binary labels and predicted probabilities."""
        from tfwire.events.writer.tensors import pr_curve_value

        with Refusing(tag):
            self._add(pr_curve_value(tag, labels, predictions, num_thresholds, weights), global_step, walltime)

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Any,
        false_positive_counts: Any,
        true_negative_counts: Any,
        false_negative_counts: Any,
        precision: Any,
        recall: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log a curve that is computed already. The rows' length is the number of thresholds; `weights` is unused."""
        from tfwire.events.writer.tensors import raw_pr_curve_value

        counts = [true_positive_counts, false_positive_counts, true_negative_counts, false_negative_counts]
        with Refusing(tag):
            self._add(raw_pr_curve_value(tag, [*counts, precision, recall]), global_step, walltime)

    def add_mesh(
        self,
        tag: str,
        vertices: Any,
        colors: Any = None,
        faces: Any = None,
        config_dict: Mapping[str, Any] | None = None,
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log point clouds or, with `faces`, meshes. Each array has shape [batch, count, 3]; alpha is dropped."""
        from tfwire.events.writer.tensors import mesh_values

        with Refusing(tag):
            event = summary_event(*mesh_values(tag, vertices, colors, faces, config_dict))
            self.file_writer.add_events([event], global_step, walltime)

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> None:
        """Lay out charts as `{category: {title: ["Multiline" or "Margin", tags]}}`. TensorBoard uses a run's first."""
        with Refusing("custom scalars"):
            self._add(dashboards.layout_value(layout))

    def add_custom_scalars_multilinechart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """Lay out one chart with a line for each tag."""
        self.add_custom_scalars({category: {title: ["Multiline", tags]}})

    def add_custom_scalars_marginchart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """Lay out one chart from three tags: a line, and the lower and upper bound of its band."""
        self.add_custom_scalars({category: {title: ["Margin", tags]}})

    def add_graph(
        self, model: Any, input_to_model: Any = None, verbose: bool = False, use_strict_trace: bool = True
    ) -> None:
        """Log a `GraphDef`, its bytes or a `tf.Graph`; or trace a torch module, which needs `tensorboard` installed."""
        from tfwire.events.writer.graphs import graph_and_profile

        self.file_writer.add_graph(graph_and_profile(model, input_to_model, verbose, use_strict_trace))

    def add_onnx_graph(self, prototxt: Any) -> None:
        """Log the graph of an ONNX file or a loaded model. This needs `onnx` installed."""
        from tfwire.events.writer.graphs import onnx_graph

        with Refusing(prototxt if isinstance(prototxt, str) else "graph"):
            graph = onnx_graph(prototxt)
        self.file_writer.add_onnx_graph(graph)

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: Any = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Store one point per row for the projector, with labels and NCHW thumbnails, in `<step>/<tag>/`."""
        from tfwire.events.writer.embeddings import write_embedding

        with Refusing(tag):
            folder, step = self.file_writer.folder, to_step(global_step)
            write_embedding(folder, tag, step, mat, metadata, metadata_header, label_img)

    def add_summary(self, summary: Any, global_step: Any = None, walltime: float | None = None) -> None:
        """Log a `Summary` message of any library, or its bytes."""
        self.file_writer.add_summary(summary, global_step, walltime)

    def add_event(self, event: Any, step: Any = None, walltime: float | None = None) -> None:
        """Log an `Event` message of any library, or its bytes. Its own step and time hold unless others are given."""
        self.file_writer.add_event(event, step, walltime)
