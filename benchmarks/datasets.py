"""Data sets against tf.data and the tfrecord package. Every read by tfwire checks all checksums and has no schema."""

import gzip
import os
import shutil
import struct
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from multiprocessing import get_context

import numpy as np

import tfwire
from benchmarks._examples import SHAPES, clicks
from benchmarks._timing import best, figure, versus

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", NO_GCE_CHECK="true")
REQUIRED = {"clicks": 1, "tokens": 1.3, "floats": 2, "images": 2}
# tf.data is timed with each of these batch sizes, and its best time counts.
BATCH_SIZES = {"clicks": (1024, 4096), "tokens": (256, 1024), "floats": (256, 1024), "images": (8, 32)}
SOME_COLUMNS = ["label", "dense_3", "category_7"]


def drain(items):
    deque(items, 0)


def tf_features(name, schema, absent=False):
    import tensorflow as tf

    if name == "tokens":
        return {column: tf.io.RaggedFeature(tf.int64) for column in schema.names}
    kinds = {"int64": (tf.int64, 0), "float": (tf.float32, 0.0)}
    features = {}
    for field in schema:
        shape = [1024] if field.name == "vector" else []
        dtype, default = kinds.get("float" if shape else str(field.type), (tf.string, ""))
        features[field.name] = tf.io.FixedLenFeature(shape, dtype, default if absent else None)
    return features


def tf_data(files, features, batch_sizes, compression=None, shuffle=0):
    """The quickest form: each file is batched and parsed inside `interleave`, in any order."""
    import tensorflow as tf

    def pipeline(batch_size):
        def parsed(file):
            records = tf.data.TFRecordDataset(file, compression)
            records = records.shuffle(shuffle // len(files), seed=0) if shuffle else records
            return records.batch(batch_size).map(lambda batch: tf.io.parse_example(batch, features))

        names = tf.data.Dataset.from_tensor_slices(files)
        return names.interleave(parsed, len(files), num_parallel_calls=tf.data.AUTOTUNE, deterministic=False)

    return min(best(partial(drain, pipeline(size)), 2)[0] for size in batch_sizes)


def tfrecord_package(file, rows, numbers):
    """The time to read all rows, going by a fortieth of them, and the time to read the records with these numbers.

    The package has no call for the second, so it gets an index and its own parser with nothing around them.
    """
    from tfrecord import example_pb2
    from tfrecord.reader import example_loader, extract_feature_dict

    kinds = {"byte": "bytes_list", "float": "float_list", "int": "int64_list"}
    with open(file, "rb") as stream:
        offsets = [0]
        while head := stream.read(8):
            offsets.append(stream.seek(struct.unpack("<Q", head)[0] + 8, 1))

        def record(number):
            stream.seek(offsets[number])
            example = example_pb2.Example.FromString(stream.read(offsets[number + 1] - offsets[number])[12:-4])
            return extract_feature_dict(example.features, None, kinds)

        reading = best(lambda: drain(islice(example_loader(file, None), rows // 40)), 2)[0] * 40
        return reading, best(lambda: drain(map(record, numbers)))[0]


def tf_writing(table, path, share=20):
    """TensorFlow's writer and messages, on a share of the rows, which are Python values before the clock starts."""
    import tensorflow as tf

    rows = table.slice(0, len(table) // share).to_pylist()
    rows = [{name: value if isinstance(value, list) else [value] for name, value in row.items()} for row in rows]
    kinds = {
        name: {int: "int64_list", float: "float_list"}.get(type(v[0]), "bytes_list") for name, v in rows[0].items()
    }
    start = time.perf_counter()
    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in rows:
            example = tf.train.Example()
            features = example.features.feature
            for name, values in row.items():
                getattr(features[name], kinds[name]).value.extend(values)
            writer.write(example.SerializeToString())
    return (time.perf_counter() - start) * share


def scanning(files, **options):
    return best(lambda: drain(tfwire.scan_examples(files, **options)))[0]


def clicks_in_other_ways(folder, table, files, features):
    sizes, some = BATCH_SIZES["clicks"], {name: features[name] for name in SOME_COLUMNS}
    versus("clicks: 3 of 40 columns", scanning(files, columns=SOME_COLUMNS), "tf.data", tf_data(files, some, sizes))

    packed = [f"{file}.gz" for file in files]
    for file, target in zip(files, packed, strict=True):
        with open(file, "rb") as plain, gzip.open(target, "wb", 1) as compressed:
            shutil.copyfileobj(plain, compressed)
    versus("clicks: GZIP", scanning(packed), "tf.data", tf_data(packed, features, sizes[:1], "GZIP"))

    sparse = tfwire.write_examples(clicks(len(table), absent=0.2), folder / "sparse", shards=4)
    peer = tf_data(sparse, tf_features("clicks", table.schema, absent=True), sizes[:1])
    versus("clicks: a fifth of the values absent", scanning(sparse), "tf.data", peer)


def one_data_set(name, folder, apart):
    make, rows, title = SHAPES[name]
    table, sizes = make(rows), BATCH_SIZES[name]
    writing, files = best(lambda: tfwire.write_examples(table, folder / name, shards=4), 1)
    numbers = np.random.default_rng(0).integers(0, rows // 4, 2000).tolist()
    reading, picking = apart.submit(tfrecord_package, files[0], rows, numbers).result()

    features, ours = tf_features(name, table.schema), scanning(files)
    versus(title, ours, "tf.data", tf_data(files, features, sizes), REQUIRED[name])
    versus(title, ours, "tfrecord", reading)
    figure(f"{name}: read_examples, all in memory", best(lambda: tfwire.read_examples(files), 2)[0], "s")

    opening, data = best(lambda: tfwire.open_examples(files), 1)
    figure(f"{name}: open_examples", opening, "s")
    # Both shuffle 128 MiB of records at a time.
    peer = tf_data(files, features, sizes[:1], shuffle=rows * (128 << 20) // sum(map(os.path.getsize, files)))
    epoch, _ = best(lambda: drain(data.batches(sizes[0], shuffle=True, ragged="offsets")), 2)
    versus(f"{name}: shuffled batches of {sizes[0]:,}", epoch, "tf.data", peer)
    singly, _ = best(lambda: drain(map(data.__getitem__, numbers)))
    versus(f"{name}: 2,000 random records, one at a time", singly, "tfrecord", picking)
    versus(f"{name}: 2,000 random records in one call", best(lambda: data.take(numbers))[0], "tfrecord", picking)
    versus(f"{name}: writing", writing, "TensorFlow", tf_writing(table, folder / "theirs"))
    if name == "clicks":
        clicks_in_other_ways(folder, table, files, features)


def run(root):
    # The tfrecord package and TensorFlow define the same messages, so no process can import both.
    with ProcessPoolExecutor(1, get_context("spawn")) as apart:
        for name in SHAPES:
            one_data_set(name, root / name, apart)
            shutil.rmtree(root / name)
