"""The peak memory of scan_examples and export, on data sets ten times as large as those that are timed."""

import os
import shutil
import sys

import tfwire
from benchmarks._examples import SHAPES
from benchmarks._timing import TFWIRE, command, figure

SCAN = "import sys, tfwire; print(sum(map(len, tfwire.scan_examples(sys.argv[1]))))"


def run(root):
    for name, (make, rows, _) in SHAPES.items():
        # Forty shards of the usual size are links to one file, which saves the disk and changes no reader's memory.
        (first,) = tfwire.write_examples(make(rows // 4), root / name / "one")
        for number in range(40):
            os.link(first, root / name / f"data-{number:05}-of-00040")
        path, size = root / name / "data@40", 40 * os.path.getsize(first) / 1e9
        jobs = {"scan_examples": [sys.executable, "-c", SCAN, path]}
        jobs["export to Parquet"] = [TFWIRE, "export", path, "-o", root / name / "out.parquet"]
        for job, arguments in jobs.items():
            seconds, peak = command(*arguments, repeat=1)
            figure(f"{name}, {size:.1f} GB: {job} ({seconds:.1f} s)", peak / 1e6, "MB", under=500)
        shutil.rmtree(root / name)
