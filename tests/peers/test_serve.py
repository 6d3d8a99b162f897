"""The live viewer on logs that TensorFlow and torch are still writing."""

import numpy as np
import pytest

from tests.client import eventually, serving


def test_while_tensorflow_and_torch_write(tmp_path):
    tf, torch = pytest.importorskip("tensorflow"), pytest.importorskip("torch")
    from torch.utils.tensorboard import SummaryWriter

    pixels = np.random.default_rng(0).random((1, 8, 8, 3), np.float32)
    with serving(tmp_path) as client, SummaryWriter(tmp_path / "torch") as of_torch:
        of_tensorflow = tf.summary.create_file_writer(str(tmp_path / "tensorflow"))
        of_torch.add_hparams({"lr": 0.5}, {"score": 1})
        of_torch.add_graph(torch.nn.Linear(2, 2), torch.ones(2))
        of_torch.add_embedding(torch.ones(3, 2))
        of_torch.add_mesh("shape", torch.ones(1, 3, 3))
        for step in range(3):
            with of_tensorflow.as_default(step):
                tf.summary.scalar("loss", step / 4)
                tf.summary.image("sample", pixels)
            of_torch.add_scalar("loss", step / 2, step)
            of_torch.add_images("sample", pixels, step, dataformats="NHWC")
            of_tensorflow.flush()
            of_torch.flush()
            wanted = [*np.arange(step + 1) / 4, *np.arange(step + 1) / 2]
            eventually(lambda wanted=wanted: client.chart("loss")["value"].tolist() == wanted)
        of_tensorflow.close()
        last = [[client.ids()[name], 2] for name in ("tensorflow", "torch")]

        def images():
            found = client.ask("frames", kind="images", tag="sample", frames=last)["frames"]
            return all("urls" in frame for frame in found) and [client.get(frame["urls"][0]).body for frame in found]

        assert [data[:4] for data in eventually(images)] == [b"\x89PNG"] * 2
        found = client.catalogue()
    assert found["hparams"] == [{"name": "lr", "values": [None, 0.5, 0.5]}] and not found["problems"]
    assert [sentence.split()[0] for sentence in found["undrawn"]] == ["Graphs", "Embeddings", "Meshes"]
