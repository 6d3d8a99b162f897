import pytest

import tfwire

duckdb, polars = map(pytest.importorskip, ("duckdb", "polars"))

ROWS = [{"box": [0.5, 1.0], "id": number, "late": "x" if number == 39 else None} for number in range(40)]


def test_a_stream_can_be_queried(tmp_path):
    files = tfwire.write_examples(ROWS, tmp_path / "x", shards=2)
    assert duckdb.from_arrow(tfwire.scan_examples(files)).aggregate("sum(id[1])").fetchall() == [(780,)]
    assert polars.DataFrame(tfwire.scan_examples(files, schema={"id": "int64"}))["id"].sum() == 780


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_data_set_in_a_bucket(amazon, cli, compression):
    tfwire.write_examples(ROWS, f"{amazon.url}/data/x", shards=3, compression=compression)
    assert amazon.names() == [f"data/x-0000{number}-of-00003" for number in range(3)]
    for name in ("data", "data/x@3", "d*/x-*"):
        assert tfwire.open_examples(f"{amazon.url}/{name}").take(slice(None)).to_pylist() == ROWS
    batches = tfwire.open_examples(amazon.url).batches(7, shuffle=True)
    assert sorted(number for batch in batches for number in batch["id"]) == list(range(40))
    assert "40 records in 3 shards" in cli("show", amazon.url).out
