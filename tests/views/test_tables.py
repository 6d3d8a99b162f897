import csv
import io
import json
import math

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfwire
from tfwire.export.tables import write_rows


def written(table, format):
    write_rows(table, file := io.BytesIO(), format)
    return file.getvalue().decode()


def refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


@given(st.lists(st.tuples(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")), st.floats())))
def test_text_formats_read_back_exactly(rows):
    texts, numbers = [row[0] for row in rows], [row[1] for row in rows]
    table = pa.table({"text": pa.array(texts, pa.string()).dictionary_encode(), "n": pa.array(numbers, pa.float64())})
    _, *lines = csv.reader(io.StringIO(written(table, "csv"), newline=""))
    assert [(text.removeprefix("'"), repr(float(n))) for text, n in lines] == [(text, repr(n)) for text, n in rows]
    lines = [json.loads(line, parse_constant=refuse) for line in written(table, "jsonl").splitlines()]
    assert [(line["text"], repr(float(line["n"]))) for line in lines] == [(text, repr(n)) for text, n in rows]


def test_text_cannot_become_a_formula_and_numbers_stay_numbers():
    texts = ["=cmd()", "+1", "-1", "@a", "\tb", "'c", "d;=cmd()"]
    lines = written(pa.table({"=h": texts, "n": [-1.0] * 7}), "csv").splitlines()
    cells = ["'=cmd()", "'+1", "'-1", "'@a", '"\'\tb"', "''c", '"d;=cmd()"']
    assert lines == ["'=h,n", *(f"{cell},-1.0" for cell in cells)]


def test_lists_bytes_and_nulls():
    columns = {
        "l": [[1.5, math.inf], None],
        "s": [['"'], []],
        "b": [b"\0", None],
        "f": [None, math.nan],
        "t": [True, None],
    }
    assert list(map(json.loads, written(pa.table(columns), "jsonl").splitlines())) == [
        {"l": [1.5, "Infinity"], "s": ['"'], "b": "AA==", "f": None, "t": True},
        {"l": None, "s": [], "b": None, "f": "NaN", "t": None},
    ]
    assert list(csv.reader(io.StringIO(written(pa.table(columns), "csv"))))[1:] == [
        ['[1.5,"Infinity"]', '["\\""]', "AA==", "", "true"],
        ["", "[]", "", "nan", ""],
    ]


def test_parquet_keeps_names_whose_dictionaries_differ(tmp_path):
    table = pa.table({"tag": pa.chunked_array([pa.array([text]).dictionary_encode() for text in ("=a", "b")])})
    assert tfwire.write_table(table, tmp_path / "t.PARQUET") == 2
    assert pq.read_table(tmp_path / "t.PARQUET")["tag"].to_pylist() == ["=a", "b"]


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(tfwire.TfwireError, match=r"t\.xlsx: the name must end in"):
        tfwire.write_table(pa.table({"a": [1]}), tmp_path / "t.xlsx")
