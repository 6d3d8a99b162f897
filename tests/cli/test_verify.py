import json

import tfwire
from tests import logs


def test_logs_and_checkpoint_of_one_folder(cli, tmp_path):
    file = logs.write(tmp_path, logs.curve("x", [1, 2]))
    tfwire.save_checkpoint(tmp_path / "ckpt", {"weights": [1.0]})
    assert cli("verify", tmp_path) == (0, f"{tmp_path}: checked 1 event file and 1 checkpoint; no damage\n", "")

    file.write_bytes(file.read_bytes().replace(b"x", b"y", 1))
    (tmp_path / "ckpt.data-00000-of-00001").write_bytes(bytes(8))
    status, out, _ = cli("verify", tmp_path, "--json")
    record, tensor = json.loads(out)["damage"]
    assert (status, record["file"], record["start"], record["stop"]) == (1, str(file), 40, 79)
    assert "weights" in tensor["message"]
