"""Safetensors, npz, frozen graphs and state files."""

import io

import numpy as np

import tfwire
from fuzz._checkpoints import FOLDER, TENSORS, check_reads
from tfwire.files import locate
from tfwire.protos import GraphDef


def seeds():
    for name in ("seed.safetensors", "seed.npz"):
        tfwire.save_checkpoint(FOLDER / name, {key: TENSORS[key] for key in ("step", "complex")}, overwrite=True)
        yield (FOLDER / name).read_bytes()
    np.savez_compressed(file := io.BytesIO(), words=np.array(["é", "b"]), fortran=np.ones((2, 3), ">f2").T)
    yield file.getvalue()
    graph = GraphDef()
    for name in ("step", "words"):
        graph.node.add(name=name, op="Const").attr["value"].tensor.CopyFrom(tfwire.to_tensor_proto(TENSORS[name]))
    yield graph.SerializeToString()
    yield b'model_checkpoint_path: "a/model-1"\nall_model_checkpoint_timestamps: 1.5\n'


def check(data):
    # In memory, so that a state file cannot lead to any real path.
    name = "w.npz" if data[:1] == b"P" else "w.safetensors" if data[8:9] == b"{" else "w"
    path = locate(f"memory://fuzz/{name}")
    with path.stream("wb") as file:
        file.write(data)
    try:
        check_reads(path)
    finally:
        path.remove()
