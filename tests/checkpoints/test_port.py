"""To torch's names and layouts and back. tests/peers/test_porting.py checks the layouts by running the frameworks."""

import json
import shutil

import numpy as np
import pytest

from tests.checkpoints.support import KERAS_FILES, MODEL, contents, listing
from tests.checkpoints.test_keras import EXPECTED, FILES, weights
from tfwire import TfwireError, TfwireWarning, UsageError, convert_checkpoint, open_checkpoint, save_checkpoint

TEMPLATES = [*FILES, KERAS_FILES / "saved_model", KERAS_FILES / "checkpoint/keras3"]


def state_dict(tmp_path, source=MODEL, **options):
    convert_checkpoint(source, tmp_path / "state.safetensors", to="torch", overwrite=True, **options)
    return open_checkpoint(tmp_path / "state.safetensors").load()


def test_the_command_prints_the_constructors(cli, tmp_path):
    status, out, err = cli("convert", MODEL, tmp_path / "m.safetensors", "--to", "torch")
    assert (status, err) == (0, "")
    assert "conv = nn.Conv1d(3, 3, (3,), stride=(2,))  # pad its input with F.pad(x, (0, 1))" in out
    assert "norm = nn.BatchNorm1d(3, eps=0.001, momentum=0.01)\ngru = nn.GRU(3, 3, batch_first=True)" in out
    state = open_checkpoint(tmp_path / "m.safetensors")
    assert np.array_equal(
        state["gru.weight_hh_l0"], EXPECTED["gru/gru_cell/recurrent_kernel"].T[[3, 4, 5, 0, 1, 2, 6, 7, 8]]
    )
    data = json.loads(cli("convert", MODEL, tmp_path / "n.npz", "--to", "torch", "--dry-run", "--json").out)
    assert ([row["name"] for row in data["layers"]], len(data["tensors"])) == (
        ["conv", "norm", "gru", "head"],
        len(state),
    )


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda path: path.name)
def test_every_format_gives_one_state_dict_and_takes_it_back(tmp_path, template):
    layers = {"conv": "Conv1D"} if template.name == "keras3" else None
    state = state_dict(tmp_path, template, layers=layers)
    assert contents(state) == contents(state_dict(tmp_path))
    save_checkpoint(tmp_path / "tuned.npz", {name: array * 2 for name, array in state.items()})
    for overwrite in (False, True):
        output = tmp_path / "back" / template.name.replace("sharded", "other")
        convert_checkpoint(tmp_path / "tuned.npz", output, like=template, layers=layers, overwrite=overwrite)
    found = {name.removeprefix("net/"): content for name, content in weights(output).items()}
    assert found == contents({name: array * 2 for name, array in EXPECTED.items()})
    with pytest.raises(FileExistsError):
        convert_checkpoint(tmp_path / "tuned.npz", output, like=template, layers=layers)
    with pytest.raises(UsageError, match="would replace the input"):
        convert_checkpoint(tmp_path / "tuned.npz", output, like=output, layers=layers, overwrite=True)


def test_a_layout_is_never_guessed(tmp_path):
    with pytest.raises(TfwireError, match="would fit --layer conv=Conv1D or --layer conv=Conv1DTranspose"):
        state_dict(tmp_path, KERAS_FILES / "checkpoint/keras3")
    # In a name-based checkpoint, even the word "kernel" is only a habit.
    save_checkpoint(tmp_path / "old", {"net/fc/kernel": np.eye(3, k=1), "net/w": np.ones((2, 3)), "global_step": 5})
    with pytest.raises(TfwireError, match=r"(?s)2 layers.*--layer net/fc=Dense"):
        state_dict(tmp_path, tmp_path / "old")
    state = state_dict(tmp_path, tmp_path / "old", layers={"*/fc": "Dense", "*": "Parameter"}, rename={"net.*": "*"})
    assert contents(state) == contents({"fc.weight": np.eye(3, k=-1), "w": np.ones((2, 3))})


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ({"haed": "Dense"}, "no layer matches 'haed'; closest: 'head'"),
        ({"head": "Linear"}, "with a class among Dense"),
        ({"head": "Dense(units=__import__('os'))"}, "is not CLASS"),
        ({"head": "Conv2D"}, "do not fit a Conv2D"),
        ({"conv": "Conv1D(strides='x')"}, "settings are not those of a Conv1D"),
    ],
)
def test_a_wrong_class(tmp_path, layers, message):
    with pytest.raises(TfwireError, match=message):
        state_dict(tmp_path, layers=layers)


def test_a_flatten_that_shows_only_in_the_shapes(tmp_path):
    save_checkpoint(tmp_path / "old", {"conv/kernel": np.ones((3, 3, 1, 4)), "fc/kernel": np.ones((36, 2))})
    with pytest.warns(TfwireWarning, match="if 'fc' comes after a Flatten"):
        state_dict(tmp_path, tmp_path / "old", layers={"conv": "Conv2D", "fc": "Dense"})


def test_leftovers_gaps_and_wrong_shapes_are_listed_together(tmp_path):
    state = state_dict(tmp_path) | {
        "head.weight": np.ones((2, 3), "f4"),
        "extra.weight": np.ones(1),
        "conv.bias": np.ones(3, int),
    }
    del state["gru.bias_hh_l0"], state["norm.num_batches_tracked"]
    save_checkpoint(tmp_path / "in.npz", state)
    with pytest.raises(TfwireError) as caught:
        convert_checkpoint(tmp_path / "in.npz", tmp_path / "out.keras", like=MODEL)
    assert sorted(str(caught.value).split("\n  ")[1:]) == [
        "left over: extra.weight [1]",
        "missing: gru.bias_hh_l0 [9]",
        "wrong dtype: conv.bias is int64, and the template needs float32",
        "wrong shape: head.weight is [2, 3], and the template needs [3, 3]",
    ]
    assert listing(tmp_path) == ["in.npz", "state.safetensors"]


def test_a_parameter_that_keras_lacks_must_not_have_been_trained(tmp_path):
    save_checkpoint(tmp_path / "old", {"norm/gamma": np.full(3, 2.0)})
    state = state_dict(tmp_path, tmp_path / "old", layers=(layers := {"norm": "LayerNormalization"}))
    convert_checkpoint(tmp_path / "state.safetensors", tmp_path / "same", like=tmp_path / "old", layers=layers)
    save_checkpoint(tmp_path / "in.npz", state | {"norm.bias": np.ones(3)})
    with pytest.raises(TfwireError, match=r"norm\.bias is not all 0"):
        convert_checkpoint(tmp_path / "in.npz", tmp_path / "out", like=tmp_path / "old", layers=layers)


def test_filling_by_key_and_from_a_wider_float(tmp_path):
    save_checkpoint(tmp_path / "in.npz", {key: array.astype("f8") for key, array in open_checkpoint(MODEL).items()})
    convert_checkpoint(tmp_path / "in.npz", tmp_path / "out.keras", like=MODEL)
    assert contents(open_checkpoint(tmp_path / "out.keras")) == contents(open_checkpoint(MODEL))


@pytest.mark.parametrize("edit", [{"drop_optimizer": True}, {"cast": "float16"}, {"readable_names": True}])
def test_a_saved_model_is_not_made_unloadable(tmp_path, edit):
    model = shutil.copytree(KERAS_FILES / "saved_model", tmp_path / "model")
    for target in (model, tmp_path / "new"):
        with pytest.raises(TfwireError, match="could not load the SavedModel"):
            convert_checkpoint(KERAS_FILES / "saved_model", target / "variables/variables", overwrite=True, **edit)
    convert_checkpoint(KERAS_FILES / "saved_model", model / "variables/variables", overwrite=True, shards=2)


@pytest.mark.parametrize(
    ("output", "options", "message"),
    [
        ("out.keras", {}, "--like"),
        ("out", {"to": "torch"}, "state dict is written as"),
        ("out.h5", {"like": MODEL}, r"must end in \.keras"),
        ("out.npz", {"like": KERAS_FILES / "checkpoint"}, "but the template is"),
        ("out.keras", {"like": MODEL, "cast": "float16"}, "does not go with"),
        ("out.npz", {"layers": {"*": "Dense"}}, "needs --to torch"),
    ],
)
def test_options_that_do_not_go_together(tmp_path, output, options, message):
    with pytest.raises(UsageError, match=message):
        convert_checkpoint(MODEL, tmp_path / output, **options)


def test_a_wrong_keyword_names_the_function(tmp_path):
    with pytest.raises(TypeError, match=r"convert_checkpoint\(\) got an unexpected keyword argument 'lke'"):
        convert_checkpoint(MODEL, tmp_path / "out", lke=MODEL)
