"""Text, chart layouts and hyperparameters: the summaries that hold no array."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfwire.events import plugins
from tfwire.events.writer.values import plugin_value, tagged, to_float, to_item, to_tag
from tfwire.protos import DT_STRING, Summary, TensorProto, TensorShapeProto, hparams
from tfwire.protos.tensorboard import Layout

# For each Python type, TensorBoard's type and the field of google.protobuf.Value.
# A bool is also an int, so it comes first.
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
    return plugin_value(to_tag(tag) + "/text_summary", plugins.TEXT, tensor)


def layout_value(categories: Mapping[str, Mapping[str, Sequence[Any]]]) -> Summary.Value:
    layout = Layout()
    for name, charts in dict(categories).items():
        category = layout.category.add(title=name)
        for title, (kind, tags) in dict(charts).items():
            chart = category.chart.add(title=title)
            if isinstance(tags, str) or (kind == "Margin" and len(tags) != 3):
                raise ValueError(f"chart {title!r} must be ['Multiline', [tags]] or ['Margin', [value, lower, upper]]")
            if str(kind).lower() == "margin" and len(tags) == 3:
                chart.margin.series.add(value=tags[0], lower=tags[1], upper=tags[2])
            else:
                # As in torch, any other kind of chart has a line for each tag.
                chart.multiline.SetInParent()
                chart.multiline.tag.extend(tags)
    tensor = TensorProto(dtype=DT_STRING, tensor_shape=TensorShapeProto(), string_val=[layout.SerializeToString()])
    return plugin_value(plugins.CUSTOM_SCALARS_TAG, plugins.CUSTOM_SCALARS, tensor)


def _as_text(vector: Any) -> str:
    """TensorBoard has no hyperparameter of several numbers. NumPy's `str` gives 0.9 for a float32, not 0.8999..."""
    from tfwire.protos.tensors import to_array

    array = to_array(vector, widen=True)
    return f"[{', '.join(map(_as_text, array))}]" if array.ndim else str(array)


def _set_hparam(target: Any, name: str, value: Any) -> hparams.DataType.ValueType:
    if isinstance(value, list | tuple):
        value = str(list(value))
    try:
        value = to_item(value) if math.prod(getattr(value, "shape", ())) == 1 else _as_text(value)
    except (ValueError, RuntimeError) as error:
        raise ValueError(f"{name!r}: {error}") from error
    for kind, (data_type, field) in _HPARAM_TYPES.items():
        if isinstance(value, kind):
            setattr(target, field, value)
            return data_type
    raise TypeError(f"{name!r} must be a number, a string, a bool or a vector, not {type(value).__name__}")


def metric_values(metrics: Mapping[str, Any]) -> list[Summary.Value]:
    values = []
    for tag, value in metrics.items():
        try:
            values.append(tagged(tag, simple_value=to_float(value)))
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"metric {tag!r}: {error}") from error
    return values


def hparams_values(
    chosen: Mapping[str, Any], metrics: Mapping[str, Any], domains: Mapping[str, Iterable[Any]] | None = None
) -> list[Summary.Value]:
    """The three values that TensorBoard's HParams tab reads. They hold the metrics' tags, but not their numbers."""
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
    for tag in metrics:
        experiment.experiment.metric_infos.add().name.tag = tag
    contents = {plugins.EXPERIMENT_TAG: experiment, plugins.SESSION_START_TAG: start, plugins.SESSION_END_TAG: end}
    return [plugin_value(tag, plugins.HPARAMS, None, content) for tag, content in contents.items()]
