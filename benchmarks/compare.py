"""A table of results over seeds, as a whole command, against tbparse with pandas."""

import json
import subprocess
import sys

import numpy as np

from benchmarks._timing import TFWIRE, best, command, figure, versus
from tests import logs
from tfwire import compare_runs

SEEDS, EPOCHS = 5, 20
BY = ["lr", *(f"size_{index}" for index in range(16))]
ARGUMENTS = ["--by", "lr", "--metric", "val_loss:min", "--metric", "val_acc:last"]
# One reader for both tables, which keeps no other kinds and does not pivot, is tbparse's quickest use.
PEER = """
import sys, tbparse
reader = tbparse.SummaryReader(sys.argv[1], extra_columns={"dir_name"}, event_types={"scalars", "hparams"})
scalars, hparams = reader.scalars, reader.hparams
lr = hparams[hparams.tag == "lr"].set_index("dir_name").value.astype(float)
lowest = scalars[scalars.tag == "val_loss"].groupby("dir_name").value.min()
last = scalars[scalars.tag == "val_acc"].groupby("dir_name").value.last()
tables = [values.groupby(lr).agg(["mean", "std", "count"]) for values in (lowest, last)]
tables[0].to_json(sys.argv[2], orient="records", double_precision=15)
"""


def write_sweep(folder, runs, with_yaml=False):
    """Each run has 20 hyperparameters, and 100 training losses and 20 values each of two validation tags."""
    rng = np.random.default_rng(0)
    # Most records are the same in every run, and encoding them for each would take longer than all the timing.
    training = logs.records(logs.scalar("train_loss", step, 1 / (step + 1)) for step in range(5 * EPOCHS))
    accuracy = logs.records(logs.scalar("val_acc", 5 * epoch + 4, epoch / EPOCHS) for epoch in range(EPOCHS))
    losses = [
        logs.records(logs.scalar("val_loss", 5 * epoch + 4, value) for epoch, value in enumerate(rng.random(EPOCHS)))
        for _ in range(97)
    ]
    for run in range(runs):
        setting = run // SEEDS
        hparams = {"lr": (setting + 1) / 1e5, "seed": run % SEEDS, "optimizer": "adamw", "use_norm": True}
        hparams |= {f"size_{index}": 2 ** (setting % (index + 2)) for index in range(16)}
        file = logs.write(folder / f"version_{run}", [logs.hparams(**hparams)])
        with file.open("ab") as stream:
            stream.write(training + accuracy + losses[run % len(losses)])
        if with_yaml:
            (file.parent / "hparams.yaml").write_text("".join(f"{k}: {json.dumps(v)}\n" for k, v in hparams.items()))
    return folder


def run(folder):
    sweep = write_sweep(folder / "sweep", 2000)
    ours, _ = command(TFWIRE, "compare", sweep, *ARGUMENTS)
    figure("compare: 2,000 runs, 20 hyperparameters", ours, "s", under=1)
    figure("  with neither --by nor --metric", command(TFWIRE, "compare", sweep)[0], "s", under=1)
    theirs, _ = command(sys.executable, "-c", PEER, sweep, folder / "peer.json", repeat=1)
    printed = subprocess.run([TFWIRE, "compare", sweep, *ARGUMENTS, "--json"], capture_output=True, check=True).stdout
    rows = [row for row in json.loads(printed)["rows"] if row["metric"] == "val_loss:min"]
    for row, expected in zip(rows, json.loads((folder / "peer.json").read_text()), strict=True):
        np.testing.assert_allclose([row[name] for name in expected], list(expected.values()), rtol=1e-5)
    versus("  the same", ours, "tbparse + pandas", theirs, required=30)

    lightning = write_sweep(folder / "lightning", 2000, with_yaml=True)
    figure("  each run with a hparams.yaml too", command(TFWIRE, "compare", lightning, *ARGUMENTS)[0], "s", under=1)

    large = write_sweep(folder / "large", 20_000)
    seconds, peak = command(TFWIRE, "compare", large, *ARGUMENTS, repeat=2)
    figure("compare: 20,000 runs", seconds, "s")
    figure("  peak memory", peak / 1e6, "MB")
    # Start-up would hide a cost for each run that grows with their number, so this is timed without it.

    small, whole = (
        best(lambda path=path: compare_runs(path, metrics="val_loss:min", by=BY), 2)[0] for path in (sweep, large)
    )
    figure("  compare_runs: time a run, over that at 2,000", whole / small / 10, "x", under=1.3)
