"""Makes a TensorFlow program say on stderr which of its lines ran each op.

`tfwire record` puts this folder first on PYTHONPATH, so the program's own interpreter runs this file as it starts.
That interpreter may be old and may lack tfwire, so this file imports only the standard library. It must never keep
a tensor or a frame alive, as that would change the memory that is being recorded.

A marker is TensorFlow's log prefix, `tfwire]`, and then fields with a bar between them:

    event|op|context|outputs|lines

    event     "ran", "taped" (ran under a GradientTape), "failed" (out of memory) or "traced" (became a graph node)
    op        The op's type, the name of the called function, or the node's name
    context   For a node, its graph. Otherwise a checksum of the library code between the program and TensorFlow,
              which tells Keras's training step from its validation step. A plus sign comes first if this is the first
              op since the program called into Keras or TensorFlow.
    outputs   As in "float32[64,10] int32[]"
    lines     The program's lines on the stack, innermost first, as in "net.py:12<train.py:42"
"""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
import threading
import time
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import CodeType, FrameType
    from typing import Any

_MOST_LINES = 4
_MOST_OUTPUTS = 8
_MOST_STACKS = 100_000
# Whose code a file is.
_TENSORFLOW, _KERAS, _PYTHON, _PACKAGE, _PROGRAM = range(5)
_PACKAGES = {"tensorflow": _TENSORFLOW, "tensorflow_core": _TENSORFLOW, "keras": _KERAS, "tf_keras": _KERAS}
_GENERATED = "__autograph_generated_file"
_RESERVED = str.maketrans("|<\r\n", "_(__")


class _Thread(threading.local):
    """Asking the system for a thread's number is slow, so each thread asks once."""

    def __init__(self) -> None:
        self.number = getattr(threading, "get_native_id", int)()


_THREAD = _Thread()


def _write(text: str) -> None:
    # One write keeps the marker whole among the lines of TensorFlow's threads.
    os.write(2, f"I0000 00:00:{int(time.time())}.0 {_THREAD.number} tfwire] {text}\n".encode("utf-8", "replace"))


@functools.lru_cache(4096)
def _tensor_text(dtype: str, shape: tuple[int, ...]) -> str:
    return f"{dtype}[{','.join(map(str, shape))}]"


class _Stacks:
    """Turns the Python stack into a marker's `context` and `lines`."""

    def __init__(self) -> None:
        self.start_folder = os.getcwd()
        # Hashing code is slow, so a stack goes by the ids of its code, which is kept so that they are not reused.
        self.described: dict[tuple[int, ...], tuple[str, str, list[CodeType]]] = {}
        self.layers: dict[str, int] = {__file__: _TENSORFLOW}
        # For each file that AutoGraph generated, the original file and line of each of its lines.
        self.source_maps: dict[str, dict[int, tuple[str, int]]] = {}

    def layer_of(self, file: str) -> int:
        if file not in self.layers:
            folders = file.split(os.sep)
            installed = [name for parent, name in zip(folders, folders[1:]) if parent.endswith("-packages")]
            if installed:
                self.layers[file] = _PACKAGES.get(installed[-1], _PACKAGE)
            else:
                is_python = file.startswith((os.path.dirname(os.__file__) + os.sep, "<frozen "))
                self.layers[file] = _PYTHON if is_python else _PROGRAM
        return self.layers[file]

    def original(self, frame: FrameType) -> tuple[str, int]:
        """The file and line that the user wrote, also where AutoGraph runs a rewritten copy."""
        file = frame.f_code.co_filename
        if _GENERATED not in file:
            return file, frame.f_lineno
        caller = frame.f_back
        while caller and file not in self.source_maps:
            if caller.f_code.co_name == "converted_call":
                for place, origin in getattr(caller.f_locals.get("converted_f"), "ag_source_map", {}).items():
                    lines = self.source_maps.setdefault(place.filename, {})
                    lines[place.lineno] = origin.loc.filename, origin.loc.lineno
            caller = caller.f_back
        return self.source_maps.get(file, {}).get(frame.f_lineno, (__file__, 0))

    def shortened(self, file: str) -> str:
        """The path from the folder that the program started in, or else from where Python imported it."""
        imported = sorted((folder for folder in sys.path if isinstance(folder, str) and folder), key=len, reverse=True)
        folders = imported if self.layer_of(file) == _PACKAGE else [self.start_folder, *imported]
        inside = (file[len(folder) + 1 :] for folder in folders if file.startswith(folder + os.sep))
        return next(inside, file)[-200:].translate(_RESERVED)

    def describe(self) -> tuple[str, str]:
        frames: list[FrameType] = []
        key: list[int] = []
        frame, layers = sys._getframe(1).f_back, self.layers
        entry = sys._getframe()
        while frame:
            code = frame.f_code
            layer = layers.get(code.co_filename)
            if layer is None:
                layer = self.layer_of(code.co_filename)
            if layer <= _KERAS:
                entry = frame
            if layer != _TENSORFLOW:
                frames.append(frame)
                key += id(code), frame.f_lasti
            frame = frame.f_back
        # Keeping the outermost frame of Keras or TensorFlow, to know it again, would keep its tensors. So it is
        # marked, with a flag that only a debugger reads.
        is_first, entry.f_trace_lines = entry.f_trace_lines, False
        del entry
        known = self.described.get(tuple(key))
        if not known:
            if len(self.described) > _MOST_STACKS:
                self.described.clear()
            context, lines = self.spelled([self.original(frame) for frame in frames])
            known = self.described[tuple(key)] = context, lines, [frame.f_code for frame in frames]
        return "+" * is_first + known[0], known[1]

    def spelled(self, places: list[tuple[str, int]]) -> tuple[str, str]:
        layers = [self.layer_of(file) for file, _ in places]
        # A program that is itself an installed package has no lines outside site-packages.
        own = _PROGRAM if _PROGRAM in layers else _PACKAGE
        lines = [f"{self.shortened(file)}:{line}" for file, line in places if self.layer_of(file) == own]
        library = [line for file, line in places if _TENSORFLOW < self.layer_of(file) < own]
        return f"{zlib.crc32(repr(library).encode()):010}", "<".join(list(dict.fromkeys(lines))[:_MOST_LINES])


def _install() -> None:
    """Every module used here is private to TensorFlow. Only the first is needed; the others refine the markers."""
    callbacks = importlib.import_module("tensorflow.python.framework.op_callbacks")
    constants = sys.modules.get("tensorflow.python.framework.constant_op")
    errors = sys.modules.get("tensorflow.python.framework.errors_impl")
    is_taping = getattr(sys.modules.get("tensorflow.python.eager.record"), "could_possibly_record", bool)
    stacks = _Stacks()
    os.register_at_fork(after_in_child=_THREAD.__init__)  # type: ignore[misc]

    def mark(event: str, op: str, outputs: Any = (), graph: Any = None) -> None:
        try:
            context, lines = stacks.describe()
            if graph is not None:
                context = getattr(graph, "name", "").replace("|", "_")
            tensors = " ".join([_tensor_text(one.dtype.name, one._shape_tuple()) for one in outputs])
            _write(f"{event}|{op}|{context}|{tensors}|{lines}")
        except Exception:
            # The op goes without a line, and the program runs on.
            pass

    def after_op(op: Any, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
        if graph is None:
            name = op.decode() if isinstance(op, bytes) else op
            mark("taped" if is_taping() else "ran", name, (outputs or ())[:_MOST_OUTPUTS])
        elif outputs:
            # `op_name` is the name that was asked for, which the graph may have made unique.
            mark("traced", outputs[0].op.name, graph=graph)

    def in_new_thread(*_: Any) -> None:
        sys.setprofile(None)
        callbacks.add_op_callback(after_op)

    callbacks.add_op_callback(after_op)
    # Callbacks belong to one thread. A profile function is the one hook that runs as each new thread starts.
    if not getattr(threading, "getprofile", bool)():
        threading.setprofile(in_new_thread)

    # Making a tensor from Python or NumPy data allocates, but is no op.
    convert = getattr(constants, "convert_to_eager_tensor", None)
    if convert:

        @functools.wraps(convert)
        def converting(*arguments: Any, **options: Any) -> Any:
            tensor = convert(*arguments, **options)
            if not isinstance(arguments[0] if arguments else None, (int, float, type(tensor))):
                mark("taped" if is_taping() else "ran", "Const", [tensor])
            return tensor

        vars(constants)["convert_to_eager_tensor"] = converting

    # A Session runs its graph without any callback.
    session = getattr(sys.modules.get("tensorflow.python.client.session"), "BaseSession", None)
    if session:
        run = session.run

        @functools.wraps(run)
        def running(*arguments: Any, **options: Any) -> Any:
            results = run(*arguments, **options)
            mark("ran", "Session.run")
            return results

        session.run = running

    # An op that fails calls no callback.
    error = getattr(errors, "ResourceExhaustedError", None)
    if error:
        initialise = error.__init__

        @functools.wraps(initialise)
        def failing(*arguments: Any, **options: Any) -> None:
            mark("failed", "")
            initialise(*arguments, **options)

        error.__init__ = failing


class _AfterImport:
    """An import finder that finds nothing itself, and installs the markers once the program has imported TensorFlow."""

    is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "tensorflow" or self.is_searching:
            return None
        self.is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.is_searching = False
        if spec and spec.loader and hasattr(spec.loader, "exec_module"):
            execute = spec.loader.exec_module

            def execute_and_install(module: Any) -> None:
                execute(module)
                if self in sys.meta_path:
                    sys.meta_path.remove(self)
                    try:
                        _install()
                    except Exception as error:
                        _write(f"unavailable: {error!r}")

            vars(spec.loader)["exec_module"] = execute_and_install
        return spec


def _run_the_users_own() -> None:
    """This file hides any other `sitecustomize`, so it steps out of the way and imports that one."""
    here = os.path.dirname(__file__)
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    ours = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AfterImport())
    _run_the_users_own()
