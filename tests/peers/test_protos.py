import importlib
import random
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import descriptor_pool, json_format, message_factory, text_format

from tests.protos.messages import OURS, fill
from tfwire import to_numpy, to_tensor_proto
from tfwire.protos import TensorProto, codec, dtypes
from tfwire.protos.pool import CLASSES

PLUGINS = ["audio", "histogram", "hparams", "image", "mesh", "pr_curve", "scalar", "text"]
for module in [
    *(f"tensorboard.plugins.{plugin}.plugin_data_pb2" for plugin in PLUGINS),
    "tensorboard.plugins.custom_scalar.layout_pb2",
    "tensorboard.plugins.projector.projector_config_pb2",
    "tensorflow.core.framework.log_memory_pb2",
    "tensorflow.core.protobuf.bfc_memory_map_pb2",
    "tensorflow.core.protobuf.tensor_bundle_pb2",
    "tensorflow.core.util.saved_tensor_slice_pb2",
    "tensorflow.tsl.profiler.protobuf.xplane_pb2",
]:
    importlib.import_module(module)
THEIRS = descriptor_pool.Default()


def fields(descriptor):
    return {
        field.name: (
            (field.number, field.type, field.json_name, field.is_repeated, field.is_packed, field.has_presence),
            [other and other.full_name for other in (field.message_type, field.enum_type, field.containing_oneof)],
            field.enum_type and {value.name: value.number for value in field.enum_type.values},
        )
        for field in descriptor.fields
    }


def test_every_field_equals_tensorflows():
    assert len(OURS) > 150
    for name, cls in CLASSES.items():
        assert fields(cls.DESCRIPTOR) == fields(THEIRS.FindMessageTypeByName(name)), name


def test_every_message_has_the_same_bytes_text_and_json():
    for name, cls in OURS.items():
        ours, their_class = (
            fill(cls(), random.Random(name)),
            message_factory.GetMessageClass(THEIRS.FindMessageTypeByName(name)),
        )
        theirs = fill(their_class(), random.Random(name))
        assert their_class.FromString(ours.SerializeToString()) == theirs
        assert ours.SerializeToString(deterministic=True) == theirs.SerializeToString(deterministic=True)
        assert (codec.to_text(ours), codec.to_json(ours)) == (
            text_format.MessageToString(theirs),
            json_format.MessageToJson(theirs),
        )


@pytest.mark.parametrize("first", ["tfwire", "peers"])
def test_one_process_in_either_import_order(first):
    imports = ["from tfwire.protos import Summary", "import tensorflow as tf, tensorboard.summary.v1, tensorboardX"]
    check = (
        "assert tf.compat.v1.Summary.FromString(Summary(value=[{'tag': 'a'}]).SerializeToString()).value[0].tag == 'a'"
    )
    subprocess.run([sys.executable, "-c", "\n".join([*imports[:: 1 if first == "tfwire" else -1], check])], check=True)


def parsed_by_tensorflow(tensor):
    """By the C++ rules, which are wider than those of `make_ndarray`."""
    return np.asarray(tf.io.parse_tensor(tensor.SerializeToString(), tf.as_dtype(tensor.dtype)).numpy())


@pytest.mark.parametrize("dtype", [dtype for dtype in dtypes.DTYPES if dtype.itemsize], ids=lambda dtype: dtype.name)
def test_tensors_of_every_dtype_both_ways(dtype):
    assert tf.as_dtype(dtype.number).name == dtype.name
    array = np.array([[1, 0, 1], [0, 0, 1]]).astype(dtype.numpy)
    assert parsed_by_tensorflow(to_tensor_proto(array, dtype.name)).tobytes() == array.tobytes()
    # One value for a larger shape makes TensorFlow use the typed list.
    theirs = tf.make_tensor_proto(array[0, :1], tf.as_dtype(dtype.number), shape=[2, 2])
    assert not theirs.tensor_content
    assert to_numpy(TensorProto.FromString(theirs.SerializeToString())).tobytes() == np.ones(4, dtype.numpy).tobytes()


def test_strings_both_ways():
    strings = [[b"a\0", b""], [b"x" * 200, "é".encode()]]
    assert parsed_by_tensorflow(to_tensor_proto(strings)).tolist() == strings
    assert to_numpy(TensorProto.FromString(tf.io.serialize_tensor(strings).numpy())).tolist() == strings
