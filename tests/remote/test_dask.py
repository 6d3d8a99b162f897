import os

import pyarrow.parquet as pq
import pytest

import tfwire
from tests import logs

distributed, duckdb, polars = map(pytest.importorskip, ("distributed", "duckdb", "polars"))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "worker_dashboard_address": None}
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **options
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def logdir(tmp_path):
    for run in range(12):
        logs.write(tmp_path / "logs" / f"run{run:02}", logs.curve(f"tag{run % 3}", range(100 + run)))
    return tmp_path / "logs"


def assert_same_rows(dataset, table):
    expected = logs.points(table, *table.column_names)
    assert duckdb.sql(f"select * from '{dataset}/*.parquet' order by run, step").fetchall() == expected
    assert polars.read_parquet(dataset).rows() == expected


def test_workers_write_the_dataset(client, logdir, tmp_path, cli):
    arguments = ["export", logdir, "-o", tmp_path / "out", "--scheduler", client.scheduler.address]
    assert cli(*arguments, "--tag", "tag[01]", "--steps", "5:").status == 0
    assert_same_rows(tmp_path / "out", tfwire.read_scalars(logdir, tags="tag[01]", steps=(5, None)))
    status, _, err = cli(*arguments, "--tag", "typo", "--force")
    assert status == 1 and "matches 'typo'" in err


def test_damage_comes_back_from_the_workers(client, logdir, tmp_path, cli):
    (logdir / "run07" / "tfevents.bad").write_bytes(bytes(50))
    cluster = ["--scheduler", client.scheduler.address]
    assert cli("verify", logdir, *cluster)[:2] == cli("verify", logdir)[:2]
    assert "tfevents.bad: bytes 0 to 50" in cli("export", logdir, "-o", tmp_path / "out", *cluster).err
    assert cli("export", logdir, "-o", tmp_path / "strict", "--strict", *cluster).status == 1
    assert not (tmp_path / "strict").exists()


def test_any_reader_takes_the_clusters_executor(client, logdir):
    assert tfwire.read_scalars(logdir, executor=client.get_executor(pure=False)) == tfwire.read_scalars(logdir)


def test_a_worker_killed_midway_adds_and_loses_nothing(client, logdir, tmp_path, cli):
    marker = tmp_path / "died"

    def die_once():
        """The first worker to finish a part ends just before publishing it, with no chance to clean up."""
        from tfwire.files.local import LocalLocation

        replace = LocalLocation.replace

        def dying(self, target):
            try:
                marker.mkdir()
            except FileExistsError:
                return replace(self, target)
            os._exit(1)

        LocalLocation.replace = dying

    client.run(die_once)
    assert cli("export", logdir, "-o", tmp_path / "out", "--scheduler", client.scheduler.address).status == 0
    assert marker.exists()
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {".parquet"}
    assert_same_rows(tmp_path / "out", tfwire.read_scalars(logdir))


def test_workers_export_and_verify_a_data_set(client, tmp_path, cli):
    rows = [{"box": [0.5, 1.0], "id": number, "late": "x" if number == 39 else None} for number in range(40)]
    files = tfwire.write_examples(rows, tmp_path / "data" / "x", shards=4, compression="gzip")
    cluster = ["--scheduler", client.scheduler.address]
    assert cli("export", tmp_path / "data", "-o", tmp_path / "out", *cluster).status == 0
    parts = sorted((tmp_path / "out").iterdir())
    assert len({pq.read_schema(part) for part in parts}) == 1
    assert (len(parts), polars.read_parquet(tmp_path / "out").to_dicts()) == (4, rows)
    assert cli("verify", tmp_path / "data", *cluster).status == 0
    (tmp_path / files[2]).write_bytes(b"damaged")
    assert "x-00002-of-00004" in cli("verify", tmp_path / "data", *cluster).out
