"""Have Keras 3 and Keras 2 write the small files that the tests and the PyTorch page read without Keras.

Usage: python scripts/make_keras_files.py, with tensorflow and tf_keras installed.
"""

import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf_keras

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / "tests/checkpoints/keras_files"


def build(library):
    layers = library.layers
    model = library.Sequential(
        [
            library.Input((8, 3)),
            layers.Conv1D(3, 3, strides=2, padding="same", activation="relu", name="conv"),
            layers.BatchNormalization(name="norm"),
            layers.Dropout(0.2, name="drop"),
            layers.GRU(3, name="gru"),
            layers.Dense(3, name="head"),
        ],
        name="net",
    )
    random = np.random.default_rng(0)
    model.compile("sgd", "mse")
    model.train_on_batch(np.ones((2, 8, 3)), np.ones((2, 3)))
    model.set_weights([random.random(weight.shape, "f4") for weight in model.get_weights()])
    return model


shutil.rmtree(FOLDER, ignore_errors=True)
FOLDER.mkdir()
new, old = build(keras), build(tf_keras)
np.savez(FOLDER / "expected.npz", **{weight.path.removeprefix("net/"): weight.numpy() for weight in new.weights})
new.save(ROOT / "examples/model.keras")
new.save(FOLDER / "keras3.h5")
new.save_weights(FOLDER / "sharded.weights.json", max_shard_size=300 / 2**30)
tf.train.Checkpoint(model=new).write(str(FOLDER / "checkpoint/keras3"))
old.save(FOLDER / "keras2.keras")
old.save(FOLDER / "keras2.h5")
# A signature that runs the whole model would be larger than all the other files together.
serve = tf.function(lambda x: {"y": x @ old.layers[-1].kernel}).get_concrete_function(
    tf.TensorSpec((None, 3), name="x")
)
old.save(FOLDER / "saved_model", save_traces=False, signatures={"serving_default": serve})
