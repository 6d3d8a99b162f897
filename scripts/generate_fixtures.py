"""Has TensorFlow and torch write the small files in tests/fixtures, so that `make test` need not trust our writer.

Run it with `make fixtures`. The values are spelled out again in tests/test_fixtures.py.
"""

import shutil
from pathlib import Path

import numpy as np
import safetensors.torch
import tensorflow as tf
import torch
from torch.utils.tensorboard import SummaryWriter

FOLDER = Path(__file__).parents[1] / "tests" / "fixtures"
LOSSES = [1.0, 0.5, float("nan"), 0.125]
PIXELS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
KERNEL = np.arange(6, dtype=np.float32).reshape(2, 3)


def tensorflow_logs(folder):
    writer = tf.summary.create_file_writer(str(folder))
    with writer.as_default():
        for step, loss in enumerate(LOSSES):
            tf.summary.scalar("loss", loss, step)
        tf.summary.histogram("weights", KERNEL, 1, buckets=3)
        tf.summary.image("picture", PIXELS[None], 2)
        tf.summary.text("note", "héllo", 3)
    writer.close()


def torch_logs(folder):
    with SummaryWriter(folder) as writer:
        for step, loss in enumerate(LOSSES):
            writer.add_scalar("loss", loss, step)
        writer.add_histogram("weights", KERNEL, 1, bins=3)
        writer.add_image("picture", PIXELS, 2, dataformats="HWC")
        writer.add_text("note", "héllo", 3)
        writer.add_hparams({"lr": 0.01, "optimizer": "adam", "warm": True}, {}, run_name=".")


def tensorflow_checkpoints(folder):
    values = {"kernel": KERNEL, "half": tf.constant([1.5, -2], tf.bfloat16), "words": [b"a", b"\xff\0"]}
    tf.train.Checkpoint(**{name: tf.Variable(value) for name, value in values.items()}).write(str(folder / "v2"))
    tf.raw_ops.Save(filename=str(folder / "v1.ckpt"), tensor_names=["kernel", "step"], data=[KERNEL, np.int64(7)])


def tensorflow_examples(path):
    with tf.io.TFRecordWriter(str(path), "GZIP") as writer:
        for number in range(3):
            example = tf.train.Example()
            example.features.feature["ids"].int64_list.value.extend(range(-1, number))
            example.features.feature["score"].float_list.value.append(number / 2)
            example.features.feature["name"].bytes_list.value.append(b"row%d" % number)
            writer.write(example.SerializeToString(deterministic=True))


shutil.rmtree(FOLDER, ignore_errors=True)
tensorflow_logs(FOLDER / "logs" / "tensorflow")
torch_logs(FOLDER / "logs" / "torch")
tensorflow_checkpoints(FOLDER)
tensorflow_examples(FOLDER / "rows.tfrecord.gz")
tensors = {"kernel": torch.from_numpy(KERNEL), "half": torch.tensor([1.5, -2], dtype=torch.bfloat16)}
safetensors.torch.save_file(tensors, FOLDER / "torch.safetensors")
# The names that the writers choose hold the host's name and the time.
for run in (FOLDER / "logs").iterdir():
    for number, file in enumerate(sorted(run.iterdir())):
        file.rename(run / f"events.out.tfevents.{number}.fixture")
