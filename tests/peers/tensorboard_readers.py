"""A log directory as TensorBoard's two readers see it, with sampling turned off.

The Rust loader drops the points that a restart superseded, and shows no float64 scalars; the Python reader keeps both.
"""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import grpc
import tensorboard_data_server
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.data.proto import data_provider_pb2 as api
from tensorboard.data.proto.data_provider_pb2_grpc import TensorBoardDataProviderStub
from tensorboard.util.tensor_util import make_ndarray

PLUGINS = ("scalars", "histograms", "images", "audio", "text", "pr_curves", "mesh", "custom_scalars", "hparams")
EVERY_POINT = api.Downsample(num_points=2**40)


def python_reader(logdir):
    """TensorBoard's multiplexer, loaded."""
    multiplexer = EventMultiplexer(size_guidance={"tensors": 0}, tensor_size_guidance=dict.fromkeys(PLUGINS, 0))
    return multiplexer.AddRunsFromDirectory(str(logdir)).Reload()


def _python_points(logdir):
    reader = python_reader(logdir)
    for run, content in reader.Runs().items():
        # A tensor without metadata belongs to no plugin, and is not shown.
        for tag, metadata in reader.GetAccumulator(run).AllSummaryMetadata().items():
            if tag in content["tensors"]:
                yield metadata.plugin_data.plugin_name, run, tag, reader.Tensors(run, tag)


def python_series(logdir):
    """{(run, tag): [(step, value), ...]} for all scalars."""
    return {
        (run, tag): [(point.step, make_ndarray(point.tensor_proto).item()) for point in points]
        for plugin, run, tag, points in _python_points(logdir)
        if plugin == "scalars"
    }


def python_counts(logdir):
    """{(plugin, run, tag): number of points} for all plugins."""
    return {(plugin, run, tag): len(points) for plugin, run, tag, points in _python_points(logdir)}


@contextmanager
def rust_reader(logdir):
    """A gRPC stub for TensorBoard's data server, once that has loaded the directory."""
    with tempfile.TemporaryDirectory() as folder:
        port_file = Path(folder, "port")
        command = [
            *(tensorboard_data_server.server_binary(), "--logdir", str(logdir), "--reload", "once", "--checksum"),
            *("--host", "127.0.0.1", "--port", "0", "--port-file", str(port_file), "--die-after-stdin", "--verbose"),
            *("--samples-per-plugin", ",".join(f"{plugin}=all" for plugin in PLUGINS)),
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
            try:
                log = []
                while "Finished load cycle" not in (line := server.stderr.readline()):
                    assert line, f"the data server ended early:\n{''.join(log)}"
                    log.append(line)
                options = [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
                with grpc.insecure_channel(f"127.0.0.1:{int(port_file.read_text())}", options) as channel:
                    yield TensorBoardDataProviderStub(channel)
            finally:
                server.kill()


def _rust_points(read, request, plugin):
    response = read(request(plugin_filter=api.PluginFilter(plugin_name=plugin), downsample=EVERY_POINT))
    return {(run.run_name, tag.tag_name): tag.data for run in response.runs for tag in run.tags}


def rust_series(logdir):
    """{(run, tag): [(step, value), ...]} for all scalars."""
    with rust_reader(logdir) as server:
        found = _rust_points(server.ReadScalars, api.ReadScalarsRequest, "scalars")
    return {key: list(zip(data.step, data.value, strict=True)) for key, data in found.items()}


def rust_counts(logdir):
    """{(plugin, run, tag): number of points} for all plugins."""
    with rust_reader(logdir) as server:
        classes = [
            (server.ReadScalars, api.ReadScalarsRequest),
            (server.ReadTensors, api.ReadTensorsRequest),
            (server.ReadBlobSequences, api.ReadBlobSequencesRequest),
        ]
        return {
            (plugin.name, *key): len(data.step)
            for plugin in server.ListPlugins(api.ListPluginsRequest()).plugins
            for read, request in classes
            for key, data in _rust_points(read, request, plugin.name).items()
        }
