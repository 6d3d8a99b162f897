"""Reading the constants of a frozen graph, or of a SavedModel that has no variables."""

import warnings
from collections.abc import Sequence

from google.protobuf.message import Message

from tfwire.checkpoints.formats import Found
from tfwire.checkpoints.formats.base import TensorReader, located, parsing
from tfwire.checkpoints.formats.recognize import SAVED_MODEL_FILES
from tfwire.checkpoints.tensors import Array, TensorInfo
from tfwire.errors import DamagedFileError, LimitError, TfwireError, TfwireWarning
from tfwire.files import Entry
from tfwire.protos import GraphDef, SavedModel, TensorProto, dtypes
from tfwire.protos.codec import from_binary, from_text
from tfwire.protos.tensors import MAX_PADDING_BYTES, known_shape, string_bytes, to_numpy

# Protobuf's own limit.
MAX_GRAPH_SIZE = 2**31 - 1
_VARIABLE_OPS = {"Variable", "VariableV2", "VarHandleOp"}


def parse_graph_file[M: Message](cls: type[M], file: Entry) -> M:
    if file.size > MAX_GRAPH_SIZE:
        raise LimitError(f"a graph of {file.size:,} bytes is past the limit of {MAX_GRAPH_SIZE:,}")
    data = file.location.read()
    if file.location.name.endswith("txt") or data.lstrip(b" \r\n")[:4] == b"node":
        return from_text(cls, data.decode("utf-8-sig", "replace"), "its content")
    return from_binary(cls, data, "its content")


class FrozenGraphReader(TensorReader):
    has_checksums = False

    def __init__(self, found: Found, mmap: bool) -> None:
        super().__init__(found, mmap)
        (file,) = found.files
        saved_model = file.location.name in SAVED_MODEL_FILES
        with parsing(file):
            graphs = [m.graph_def for m in parse_graph_file(SavedModel, file).meta_graphs] if saved_model else []
            nodes = (graphs[0] if graphs else GraphDef() if saved_model else parse_graph_file(GraphDef, file)).node
        if any(node.op in _VARIABLE_OPS for node in nodes):
            if saved_model:
                raise DamagedFileError(
                    f"{file.location}: the model has variables, but variables/variables.index is missing"
                )
            message = f"{file.location}: the graph is not frozen; its variables' values are in a checkpoint, not here"
            warnings.warn(message, TfwireWarning, stacklevel=2)
        self.info = {}
        self._constants: dict[str, TensorProto] = {}
        for node in sorted((node for node in nodes if node.op == "Const"), key=lambda node: node.name):
            try:
                self._add(node.name, node.attr["value"].tensor)
            except TfwireError as error:
                raise located(error, f"{file.location}: tensor {node.name!r}") from None
        # A stored byte gives at most eight in memory, so anything beyond that comes from repeating last values.
        described = sum(info.nbytes + 8 * info.size * (info.dtype == "string") for info in self.info.values())
        if described > 8 * file.size + MAX_PADDING_BYTES:
            raise LimitError(
                f"{file.location}: {file.size:,} bytes describe constants of {described:,}; "
                f"the limit for repeated values is {MAX_PADDING_BYTES:,} bytes"
            )

    def _add(self, name: str, tensor: TensorProto) -> None:
        dtype = dtypes.from_number(tensor.dtype)
        if name in self.info:
            raise DamagedFileError("two nodes have this name")
        # Handles and empty lists are parts of the program, not weights.
        if dtype.numpy_name:
            text = string_bytes(tensor) if dtype is dtypes.STRING else 0
            self.info[name] = TensorInfo.of(known_shape(tensor.tensor_shape), dtype, text)
            self._constants[name] = tensor

    def read(self, names: Sequence[str]) -> dict[str, Array]:
        arrays = {}
        for name in names:
            try:
                arrays[name] = to_numpy(self._constants[name])
            except TfwireError as error:
                raise located(error, f"{self.found.location}: tensor {name!r}") from None
        return arrays
