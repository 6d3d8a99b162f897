"""Read, write and explain the protobuf files of a training run, without TensorFlow.

    Logs         read_scalars and its siblings, compare_runs, serve, SummaryWriter
    Checkpoints  open_checkpoint, save_checkpoint, convert_checkpoint
    Data sets    read_examples, open_examples, write_examples
    Memory       read_memory, record_memory
    Messages     tfwire.protos, to_numpy, to_tensor_proto

Each name is imported on first use, so that `import tfwire` loads no heavy library.
"""

from importlib import import_module

_EXPORTS = {
    "errors": "DamagedFileError DamageWarning LimitError TfwireError TfwireWarning UsageError",
    "protos.tensors": "to_numpy to_shape to_shape_proto to_tensor_proto",
    "events.runs": "list_runs",
    "events.raw": "read_events read_graphs read_records",
    "events.scalars": "read_scalars scan_scalars",
    "events.summaries": "read_audio read_histograms read_images read_pr_curves read_tensors read_text scan_summaries",
    "events.analysis.hparams": "join_hparams read_hparams",
    "events.analysis.transforms": "group_runs keep_latest smooth to_wide",
    "events.analysis.ranking": "rank_runs",
    "views.figures.paper": "plot_figure",
    "events.live.follow": "follow_scalars",
    "events.analysis.overview": "Overview summarize_logs",
    "events.rewrite.logs": "rewrite_logs",
    "events.rewrite.editor": "Rewritten",
    "events.verify": "verify_logs",
    "events.analysis.compare": "compare_runs",
    "events.analysis.diff": "LogDifferences diff_logs",
    "records.damage": "Damage",
    "datasets.reader": "read_examples scan_examples",
    "datasets.writer": "write_examples",
    "datasets.access": "Batches Examples open_examples",
    "datasets.source": "SchemaError",
    "datasets.summary": "summarize_examples verify_examples",
    "export.examples": "export_examples",
    "views.web.server": "Server serve",
    "events.writer": "SummaryWriter",
    "checkpoints.checkpoint": "Checkpoint list_variables load_variable open_checkpoint",
    "checkpoints.tensors": "TensorInfo",
    "checkpoints.save": "save_checkpoint",
    "checkpoints.porting.plan": "TorchLayer",
    "checkpoints.ops.convert": "Conversion convert_checkpoint",
    "checkpoints.ops.average": "average_checkpoints",
    "checkpoints.ops.diff": "diff_checkpoints",
    "checkpoints.ops.summary": "summarize_checkpoint",
    "checkpoints.ops.verify": "verify_checkpoint",
    "memory.reader": "read_memory",
    "memory.trace": "MemoryTrace",
    "memory.sources.messages": "read_memory_records",
    "memory.compare": "compare_memory",
    "memory.recording": "record_memory",
    "export.pipeline": "export_logs",
    "verification": "Verdict verify_path",
    "export.tables": "write_table",
    "export.media": "write_graphs write_media",
    "export.cluster": "export_dataset",
    "views.figures.notebook": "plot_scalars",
    "views.web.report": "Report write_report",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'tfwire' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"tfwire.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
