"""Text, chart layouts and hyperparameters: the summaries that hold no array."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfwire.events import plugins
from tfwire.events.writer.values import plugin_value, tagged, to_float, to_item
from tfwire.protos import DT_STRING, Summary, TensorProto, TensorShapeProto, hparams
from tfwire.protos.tensorboard import Layout

# TensorBoard's type and the field of google.protobuf.Value. A bool is also an int, so it comes first.
_HPARAM_TYPES: dict[Any, tuple[hparams.DataType.ValueType, str]] = {
    bool: (hparams.DATA_TYPE_BOOL, "bool_value"),
    str: (hparams.DATA_TYPE_STRING, "string_value"),
    int | float: (hparams.DATA_TYPE_FLOAT64, "number_value"),
}


def text_value(tag: str, text: str | bytes) -> Summary.Value:
    if not isinstance(text, str | bytes):
        raise TypeError(f"expected a string, not {type(text).__name__}")
    shape = TensorShapeProto(dim=[TensorShapeProto.Dim(size=1)])
    content = text.encode(errors="backslashreplace") if isinstance(text, str) else text
    tensor = TensorProto(dtype=DT_STRING, tensor_shape=shape, string_val=[content])
    return plugin_value(tag + "/text_summary", plugins.TEXT, tensor)


def layout_value(categories: Mapping[str, Mapping[str, Sequence[Any]]]) -> Summary.Value:
    layout = Layout()
    for name, charts in dict(categories).items():
        category = layout.category.add(title=name)
        for title, (kind, tags) in dict(charts).items():
            chart = category.chart.add(title=title)
            if kind == "Multiline" and not isinstance(tags, str):
                chart.multiline.SetInParent()
                chart.multiline.tag.extend(tags)
            elif kind == "Margin" and not isinstance(tags, str) and len(tags) == 3:
                chart.margin.series.add(value=tags[0], lower=tags[1], upper=tags[2])
            else:
                raise ValueError(f"chart {title!r} must be ['Multiline', [tags]] or ['Margin', [value, lower, upper]]")
    tensor = TensorProto(dtype=DT_STRING, tensor_shape=TensorShapeProto(), string_val=[layout.SerializeToString()])
    return plugin_value(plugins.CUSTOM_SCALARS_TAG, plugins.CUSTOM_SCALARS, tensor)


def _set_hparam(target: Any, name: str, value: Any) -> hparams.DataType.ValueType:
    try:
        value = to_item(value)
    except (ValueError, RuntimeError) as error:
        raise ValueError(f"{name!r}: {error}") from error
    for kind, (data_type, field) in _HPARAM_TYPES.items():
        if isinstance(value, kind):
            setattr(target, field, value)
            return data_type
    raise TypeError(f"{name!r} must be a number, a string or a bool, not {type(value).__name__}")


def _metric_value(tag: str, value: Any) -> Summary.Value:
    try:
        return tagged(tag, simple_value=to_float(value))
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"metric {tag!r}: {error}") from error


def hparams_values(
    chosen: Mapping[str, Any], metrics: Mapping[str, Any], domains: Mapping[str, Iterable[Any]] | None
) -> list[Summary.Value]:
    """The experiment, the session's start and end, and one scalar per metric."""
    if not all(isinstance(given, Mapping) for given in (chosen, metrics, domains or {})):
        raise TypeError("hparam_dict, metric_dict and hparam_domain_discrete must be dictionaries")
    experiment, start, end = (hparams.HParamsPluginData() for _ in range(3))
    experiment.experiment.SetInParent()
    start.session_start_info.SetInParent()
    end.session_end_info.status = hparams.STATUS_SUCCESS
    infos, session = experiment.experiment.hparam_infos, start.session_start_info.hparams
    for name, value in chosen.items():
        if value is None:
            continue
        info = infos.add(name=name, type=_set_hparam(session[name], name, value))
        for option in domains.get(name, ()) if domains else ():
            if _set_hparam(info.domain_discrete.values.add(), name, option) != info.type:
                raise TypeError(f"the domain of {name!r} holds {option!r}, which is not of the same type as {value!r}")
    scalars = [_metric_value(tag, value) for tag, value in metrics.items()]
    for tag in metrics:
        experiment.experiment.metric_infos.add().name.tag = tag
    contents = {plugins.EXPERIMENT_TAG: experiment, plugins.SESSION_START_TAG: start, plugins.SESSION_END_TAG: end}
    return [plugin_value(tag, plugins.HPARAMS, None, content) for tag, content in contents.items()] + scalars
