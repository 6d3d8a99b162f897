"""Builds a small data set of robot episodes with TensorFlow Datasets, offline, and notes what TFDS reads in it.

Usage: python tfds_episodes.py FOLDER
"""

import json
import os
import sys
from pathlib import Path

# TensorFlow would otherwise ask a cloud metadata server for credentials.
os.environ.update(NO_GCE_CHECK="true", GOOGLE_AUTH_TOKEN_FOR_TESTING="none")

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

# This is the switch that the tests of TFDS use to keep it from looking for the data set in its bucket.
tfds.core.utils.gcs_utils._is_gcs_disabled = True
features = tfds.features


class Episodes(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        observation = {
            "image": features.Image(shape=(4, 4, 3), encoding_format="png"),
            "state": features.Tensor(shape=(2, 3), dtype=np.float32),
            "depth": features.Tensor(shape=(2, 2), dtype=np.float64, encoding="zlib"),
            "touch": features.Tensor(shape=(3,), dtype=np.uint8, encoding="bytes"),
        }
        step = {
            "observation": observation,
            "reward": features.Scalar(np.float32),
            "is_last": np.bool_,
            "instruction": features.Text(),
            "phase": features.ClassLabel(names=["reach", "grasp"]),
        }
        episode = {
            "steps": features.Dataset(step),
            "id": np.uint64,
            "task": features.ClassLabel(names=["push", "lift", "pour"]),
            "metadata": {"path": features.Text(), "joints": features.Tensor(shape=(None, 2), dtype=np.int32)},
            "corners": features.Sequence(features.Tensor(shape=(2,), dtype=np.int16, encoding="bytes"), length=2),
            "box": features.BBoxFeature(),
            "names": features.Translation(["de", "en"]),
            "grid": features.Sequence(features.Sequence(np.int64)),
            "sound": features.Audio(),
            "score": features.Tensor(shape=(), dtype=np.float16, optional=True),
            "tags": features.Tensor(shape=(None,), dtype=np.str_),
            "map": features.Tensor(shape=(None, None), dtype=np.int32, encoding="zlib"),
        }
        return tfds.core.DatasetInfo(builder=self, features=features.FeaturesDict(episode))

    def _split_generators(self, _):
        return {"train": self._generate_examples(0, 7), "holdout": self._generate_examples(7, 9)}

    def _generate_examples(self, start, stop):
        random = np.random.default_rng(start)

        def step(index, count):
            observation = {
                "image": random.integers(0, 256, (4, 4, 3), np.uint8),
                "state": random.random((2, 3), np.float32),
                "depth": random.random((2, 2)),
                "touch": random.integers(0, 256, 3, np.uint8),
            }
            facts = {"reward": index / 4, "is_last": index == count - 1, "instruction": "héb", "phase": index % 2}
            return {"observation": observation, **facts}

        for number in range(start, stop):
            episode = {
                "steps": [step(index, number % 4) for index in range(number % 4)],
                "id": np.uint64(2**63 + number),
                "task": number % 3,
                "metadata": {"path": f"ep{number}", "joints": np.full((number % 3, 2), -number, np.int32)},
                "corners": np.array([[1, -2], [3, number]], np.int16),
                "box": features.BBox(0.0, 0.25, 0.5, 1.0),
                "names": {"de": "heben", "en": "lift"},
                "grid": [[1], [2, number]],
                "sound": np.arange(5),
                "score": np.float16(0.1) if number % 2 else None,
                "tags": np.array(["a", "bc"][: number % 3], object),
                "map": np.ones((1, 2), np.int32),
            }
            yield number, episode


def flat(value, path=""):
    """Nested values by their path, with the steps of an episode as lists."""
    if isinstance(value, tf.data.Dataset):
        steps = [dict(flat(step, path)) for step in value]
        yield from ((name, [step[name] for step in steps]) for name in (steps[0] if steps else [f"{path}/reward"]))
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from flat(child, f"{path}/{key}".lstrip("/"))
    elif path == "score":
        # TFDS gives the lowest number for an absent one.
        yield path, None if value == tf.float16.min else value.numpy().tolist()
    elif path not in ("grid", "map"):
        yield path, np.asarray(value.numpy()).tolist()


if __name__ == "__main__":
    builder = Episodes(data_dir=sys.argv[1])
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False, num_shards=2))
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    read = {name: builder.as_dataset(name, read_config=in_order) for name in builder.info.splits}
    expected = {name: [dict(flat(episode)) for episode in episodes] for name, episodes in read.items()}
    Path(sys.argv[1], "expected.json").write_text(json.dumps(expected, default=bytes.decode))
