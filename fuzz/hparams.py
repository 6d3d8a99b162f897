"""hparams.yaml and params.json: any bytes give a flat set that fits a table, or a message."""

import uuid

from tfwire.events.analysis.groups import find_groups
from tfwire.events.analysis.hparam_sources import FILE_NAMES, read_hparam_files
from tfwire.events.analysis.hparams import hparams_table
from tfwire.files import locate

FOLDER = locate(f"memory://{uuid.uuid4()}")


def seeds():
    yield b'{"a": {"b": [1, 2.5, null]}, "seed": 1, "c": "d", "e": NaN}'
    yield b"a: &x {b: 1e-5, c: !!python/tuple [1, .inf]}\nd: *x\n? [1]\n: !!python/name:f ''\ne: !!int '0x1f'\n"
    yield b"n: !!python/object:argparse.Namespace {k: yes}\nm: !!python/object/new:a.AttributeDict {dictitems: {a: 1}}"


def check(data):
    for name in FILE_NAMES:
        with (FOLDER / name).stream("wb") as file:
            file.write(data)
    found, _ = read_hparam_files(FOLDER)
    assert all(type(name) is str and isinstance(value, int | float | str | None) for name, value in found.items())
    assert len(hparams_table({"a": [found], "b": [dict.fromkeys(found, 0.5)]})) == 2
    find_groups({"a": found, "b": dict.fromkeys(found, "0")})
