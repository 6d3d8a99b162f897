"""Models as a GraphDef. Only here does the writer import a framework, to use that framework's own exporter."""

import os
import sys
from typing import Any

from tfwire.errors import TfwireError
from tfwire.files import locate
from tfwire.protos import GraphDef, dtypes

# The version that torch's exporter states.
_PRODUCER = 22


def graph_and_profile(model: Any, inputs: Any, verbose: bool, strict: bool) -> tuple[Any, Any]:
    """The pair that `FileWriter.add_graph` takes."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        return model.as_graph_def() if hasattr(model, "as_graph_def") else model, None
    try:
        from torch.utils.tensorboard._pytorch_graph import graph
    except ImportError as error:
        raise TfwireError(
            f"a torch module is traced by torch's exporter, which needs `pip install tensorboard` ({error})"
        ) from error
    traced, profile = graph(model, inputs, verbose, strict)
    return traced, profile


def onnx_graph(source: Any) -> GraphDef:
    """From the path of an ONNX file, or from a loaded model."""
    try:
        import onnx
    except ImportError as error:
        raise TfwireError(f"reading an ONNX model needs `pip install onnx` ({error})") from error
    from tfwire.protos.tensors import to_shape_proto

    model = onnx.load_model_from_string(locate(source).read()) if isinstance(source, str | os.PathLike) else source
    if not isinstance(model, onnx.ModelProto):
        raise TypeError(f"expected the path of an ONNX file or a ModelProto, not {type(source).__name__}")
    graph = GraphDef()
    graph.versions.producer = _PRODUCER
    for port in (*model.graph.input, *model.graph.output):
        node, tensor = graph.node.add(name=port.name, op="Variable"), port.type.tensor_type
        if tensor.elem_type:
            # ONNX numbers its types differently.
            name = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
            if dtype := dtypes.STRING if name == "object" else dtypes.BY_NAME.get(name):
                node.attr["dtype"].type = dtype.enum
        sizes = [dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim]
        node.attr["shape"].shape.CopyFrom(to_shape_proto(sizes if tensor.HasField("shape") else None))
    for operation in model.graph.node:
        name = operation.output[0] if operation.output else operation.name
        node = graph.node.add(name=name, op=operation.op_type, input=operation.input)
        node.attr["parameters"].s = ", ".join(map(onnx.helper.printable_attribute, operation.attribute)).encode()
    return graph
