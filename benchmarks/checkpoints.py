"""Checkpoints beside TensorFlow's reader and save ops, and Keras's `load_weights`.

Checksums are on, the files are in the page cache, and the frameworks are imported before anything is timed.
TensorFlow saves from its own tensors, and is asked for tensors in key order, which is quickest for it.
"""

import os
import time

import ml_dtypes
import numpy as np

import tfwire
from benchmarks._timing import TFWIRE, best, command, figure, versus

MIB = 1 << 20


def _tensorflow():
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    return tf


def _floats(count, size):
    base = np.random.default_rng(0).standard_normal(size // 4, "f4")
    return {f"layer_{index}/kernel": (base + index).reshape(-1, min(1024, len(base))) for index in range(count)}


def _saver(path, tensors, version):
    tf = _tensorflow()
    names = sorted(tensors)
    values = [tf.constant(tensors[name]) for name in names]
    if version == 1:
        return lambda: tf.raw_ops.Save(filename=str(path), tensor_names=names, data=values)
    specs = [""] * len(names)
    return lambda: tf.raw_ops.SaveV2(prefix=str(path), tensor_names=names, shape_and_slices=specs, tensors=values)


def _their_load(path):
    reader = _tensorflow().train.load_checkpoint(str(path))
    return {name: reader.get_tensor(name) for name in sorted(reader.get_variable_to_dtype_map())}


def _check(found, tensors):
    assert found.keys() == tensors.keys()
    assert all(np.array_equal(found[name], array) for name, array in tensors.items())


def _clear(folder):
    for path in folder.iterdir():
        path.unlink()


def _fresh(folder, work):
    """The best time of saving into an empty folder, which keeps the last result."""
    times = []
    for _ in range(3):
        _clear(folder)
        times.append(best(work, repeat=1)[0])
    return min(times)


def _compare(folder, work, tensors, version, load=None, mapped=None, save=None):
    """Each side reads what the other wrote."""
    path = folder / "model"
    ours = _fresh(folder, lambda: tfwire.save_checkpoint(path, tensors, version=version))
    their_load, found = best(lambda: _their_load(path), repeat=5)
    _check(found, tensors)
    theirs = _fresh(folder, _saver(path, tensors, version))
    for mmap, required in [(False, load), *[(True, mapped)] * bool(mapped)]:
        seconds, found = best(lambda mmap=mmap: tfwire.open_checkpoint(path, mmap=mmap).load(), repeat=5)
        _check(found, tensors)
        versus(f"load V{version}, {work}{', mmap' * mmap}", seconds, "TensorFlow", their_load, required)
    versus(f"save V{version}, {work}", ours, "TensorFlow", theirs, save)


def _fsync(folder, tensors):
    _clear(folder)
    tfwire.save_checkpoint(folder / "model", tensors)
    with open(folder / "model.data-00000-of-00001", "rb") as file:
        start = time.perf_counter()
        os.fsync(file.fileno())
    figure("fsync of 1 GiB, done only when replacing", time.perf_counter() - start, "s")


def _sliced(folder):
    path, (array,) = folder / "model", _floats(1, 1000 * MIB).values()
    for axis, cuts in enumerate((1000, [np.s_[:, column : column + 256] for column in range(0, 256_000, 256)])):
        tensors = {"w": array.reshape(-1, 256_000) if axis else array}
        _clear(folder)
        tfwire.save_checkpoint(path, tensors, slices={"w": cuts})
        theirs, _ = best(lambda: _their_load(path))
        ours, found = best(lambda: tfwire.open_checkpoint(path).load())
        _check(found, tensors)
        versus(f"load V2, 1,000 slices of 1 MiB on axis {axis}", ours, "TensorFlow", theirs)


def _commands(folder):
    _clear(folder)
    path, tensors = folder / "model", _floats(64, 16 * MIB)
    tfwire.save_checkpoint(path, tensors)
    tfwire.save_checkpoint(folder / "other", {name: array * 2 for name, array in tensors.items()})
    for work, *arguments in (
        ("verify", "verify", path),
        ("show --stats", "show", path, "--stats"),
        ("convert to safetensors", "convert", path, folder / "out.safetensors"),
        ("convert to npz", "convert", path, folder / "out.npz"),
        ("convert --cast float16", "convert", path, folder / "out", "--cast", "float16"),
        ("diff, all values changed", "diff", path, folder / "other"),
        ("average of two", "average", path, folder / "other", "-o", folder / "out"),
    ):
        seconds, peak = command(TFWIRE, *arguments, repeat=1, status=int(arguments[0] == "diff"))
        figure(f"tfwire {work}, 64 x 16 MiB", seconds, f"s, peak {peak / MIB:.0f} MiB")
        for output in folder.glob("out*"):
            output.unlink()


def _keras(folder):
    """Keras fills a model that is built already."""
    import keras

    _clear(folder)
    path, layers = folder / "model.keras", [keras.layers.Dense(2048, kernel_initializer="ones") for _ in range(64)]
    model = keras.Sequential([keras.Input((2048,)), *layers])
    for file, save, required in ((folder / "model.weights.h5", model.save_weights, None), (path, model.save, 2)):
        _clear(folder)
        save(file)
        # Keras takes seconds over an archive.
        theirs, _ = best(lambda file=file: model.load_weights(file), repeat=1 if required else 3)
        ours, found = best(lambda file=file: tfwire.open_checkpoint(file).load())
        assert np.array_equal(found["layers/dense_63/vars/0"], layers[-1].kernel.numpy())
        del found
        versus(f"load {file.name}, 64 x 16 MiB", ours, "Keras", theirs, required)
    state = folder / "state.safetensors"
    for work, *arguments in (
        ("--to torch", path, state, "--to", "torch"),
        ("--like", state, folder / "back.keras", "--like", path),
    ):
        seconds, peak = command(TFWIRE, "convert", *arguments, repeat=1)
        figure(f"tfwire convert {work}, .keras of 64 x 16 MiB", seconds, "s")
        figure("  its peak memory", peak / MIB, "MiB", under=256)


def _show(folder):
    _clear(folder)
    zeros = np.zeros((4096, 1024), ml_dtypes.bfloat16)
    tfwire.save_checkpoint(folder / "model", {f"layer_{index}/kernel": zeros for index in range(320)}, shards=4)
    figure("tfwire show, 2.5 GiB of bfloat16", command(TFWIRE, "show", folder / "model")[0], "s", under=0.4)


def required(folder):
    _tensorflow()
    _compare(folder, "20,000 tensors of 1 KiB", _floats(20_000, 1024), 2, load=4, save=1)
    tensors = _floats(64, 16 * MIB)
    _compare(folder, "64 x 16 MiB", tensors, 2, load=2, mapped=8, save=1.5)
    _compare(folder, "64 x 16 MiB", tensors, 1, load=4, save=3)
    _fsync(folder, tensors)


def other_shapes(folder):
    _compare(folder, "one tensor of 1 GiB", _floats(1, 1024 * MIB), 2)
    _compare(folder, "20,000 tensors of 1 KiB", _floats(20_000, 1024), 1)
    words = {"vocabulary": np.array([b"token-%d" % index for index in range(1_000_000)], object)}
    for version in (2, 1):
        _compare(folder, "a million strings", words, version)
    _compare(folder, "16 million int32", {"ids": np.random.default_rng(0).integers(0, 50_000, 1 << 24, "i4")}, 1)
    _sliced(folder)


def run(folder):
    for part in (required, other_shapes, _keras, _commands, _show):
        part(folder)
