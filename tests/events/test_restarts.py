import random
from itertools import groupby, pairwise

import pytest

import tfwire
from tests import logs
from tests.logs import points
from tfwire.protos import Event, SessionLog


def at(time, *events):
    """The events, one second apart from this wall time on."""
    for offset, event in enumerate(events):
        event.wall_time = time + offset
    return list(events)


def curve(tag, steps, value):
    return [logs.scalar(tag, step, value) for step in steps]


def purge(step):
    return Event(step=step, session_log=SessionLog(status=SessionLog.START))


def write(folder, *files):
    for number, events in enumerate(files):
        logs.write(folder, events, f"{logs.NAME}.{number}")
    return folder


def latest(path, **options):
    return points(tfwire.read_scalars(path, latest=True, **options))


def test_a_resume_replaces_the_steps_that_it_did_again(tmp_path):
    dead = at(0, *curve("loss", range(9), 1), *curve("val", [4, 8], 1), *curve("other", [8], 1))
    write(tmp_path, dead, at(100, *curve("loss", [5, 6, 7], 2), *curve("val", [7], 2)))
    assert latest(tmp_path, tags="loss") == [("loss", step, 1 + (step > 4)) for step in range(8)]
    # The one value of this tag counts as training because of a tag that was not chosen.
    assert latest(tmp_path, tags="val") == [("val", 4, 1), ("val", 7, 2)]
    assert latest(tmp_path, tags="other") == [("other", 8, 1)]
    assert latest(tmp_path, steps=(8, 8)) == [("other", 8, 1)]


def test_a_resume_that_first_logs_at_step_zero_keeps_what_it_leapt_over(tmp_path):
    write(tmp_path / "in", at(0, *curve("x", range(0, 50, 10), 1)), at(99, *curve("x", [0, 30, 40, 50], 2)))
    expected = [("x", step, 1) for step in (0, 10, 20)] + [("x", step, 2) for step in (0, 30, 40, 50)]
    assert latest(tmp_path / "in") == expected
    with pytest.warns(tfwire.TfwireWarning, match="moved nothing"):
        tfwire.rewrite_logs(tmp_path / "in", tmp_path / "out", merge=True, offset="auto", latest=True)
    assert points(tfwire.read_scalars(tmp_path / "out")) == expected


@pytest.mark.parametrize("steps", [[0, 1000, 1010, 1020], [0, 49, 99, 149], [-(2**63), 2**63 - 3, 2**63 - 2]])
def test_a_fresh_start_replaces_all_whatever_its_first_rise(steps, tmp_path):
    write(tmp_path, at(0, *curve("x", steps, 1)), at(99, *curve("x", steps, 2)))
    assert latest(tmp_path) == [("x", step, 2) for step in steps]


def test_a_resume_at_the_very_last_step(tmp_path):
    write(tmp_path, at(0, *curve("x", [1, 2], 1)), at(9, *curve("x", [2, 3], 2)))
    assert latest(tmp_path) == [("x", 1, 1), ("x", 2, 2), ("x", 3, 2)]


@pytest.mark.parametrize("others", [[0], range(101)])
def test_ranks_that_share_a_folder_replace_nothing(others, tmp_path):
    ranks = [at(rank, *curve("x", others if rank else range(101), rank)) for rank in range(4)]
    table = tfwire.read_scalars(write(tmp_path, *ranks))
    assert latest(tmp_path) == points(tfwire.keep_latest(table)) == points(table)


def test_ranks_that_resume_replace_the_ranks_that_died(tmp_path):
    dead = [at(rank, *curve("x", range(9), rank)) for rank in range(2)]
    resumed = [at(50 + 3 * rank, purge(5), *curve("x", range(5, 12), 10 + rank)) for rank in range(2)]
    kept = latest(write(tmp_path, *dead, *resumed))
    assert [(value, len(list(same))) for value, same in groupby(row[2] for row in kept)] == [
        (0, 5),
        (1, 5),
        (10, 7),
        (11, 7),
    ]


def test_an_evaluation_of_one_checkpoint_replaces_nothing(tmp_path):
    write(tmp_path, at(0, *curve("val", [10, 20, 30], 1)), at(99, logs.hparams(a=1), *curve("val", [20], 2)))
    assert latest(tmp_path) == points(tfwire.read_scalars(tmp_path))


def test_a_fresh_validation_leaves_the_curve(cases):
    path, steps = cases / "frameworks/lightning-validated", [19, 39, 59, 79, 99, 0]
    assert tfwire.read_scalars(path, latest=True, tags="val_loss")["step"].to_pylist() == steps
    assert tfwire.keep_latest(tfwire.read_scalars(path, tags="val_loss"))["step"].to_pylist() == steps


def test_a_purge_removes_tags_that_were_not_logged_again(cases, tmp_path):
    path = cases / "logs/purge-step"
    assert [step for _, step, _ in latest(path, tags="val")] == [4]
    tfwire.rewrite_logs(path, tmp_path / "merged", merge=True)
    tfwire.rewrite_logs(path, tmp_path / "latest", merge=True, latest=True)
    assert latest(tmp_path / "merged") == latest(path) == points(tfwire.read_scalars(tmp_path / "latest"))


def test_a_purge_counts_before_its_writer_has_logged_anything(tmp_path):
    write(tmp_path / "a", at(0, logs.hparams(lr=1), *curve("x", range(5), 1)), at(9, purge(0)))
    write(tmp_path / "b", at(0, *curve("x", [3], 1)))
    assert latest(tmp_path) == [("x", 3, 1)]
    assert tfwire.summarize_logs(tmp_path / "a", latest=True).series["kind"].to_pylist() == ["hparams"]


def test_batches_at_one_step_all_stay(cases):
    path = cases / "logs/batches-at-one-step"
    assert latest(path) == points(tfwire.read_scalars(path))


def test_repeats_collapse_only_where_all_are_identical(tmp_path):
    nan = float("nan")
    values = [(0, -1), (0, -1), (1, 1), (1, 1), (1, 4), (2, nan), (2, nan)]
    logs.write(tmp_path, [logs.scalar("x", *pair) for pair in values])
    assert repr([row[1:] for row in latest(tmp_path)]) == "[(0, -1.0), (1, 1.0), (1, 1.0), (1, 4.0), (2, nan)]"


def steady_step(part):
    steps = sorted({point[1] for point in part})
    rises = [after - before for before, after in pairwise(steps)]
    return steps[len(rises) > 1 and rises[0] >= 2 * max(rises[1:])]


def by_the_rule(sessions):
    """The rule in plain Python. Each session is its purge step and its points as (tag, step, value, wall time)."""
    passes = []
    for number, (_, written) in enumerate(sessions):
        rises = sum(a[1] < b[1] for a, b in pairwise(written))
        for tag in {point[0] for point in written}:
            own = []
            for point in (point for point in written if point[0] == tag):
                own += [[]] if not own or point[1] < own[-1][-1][1] else []
                own[-1].append(point)
            for part in own:
                start, end = (written if part is own[0] else part)[0][3], (written if part is own[-1] else part)[-1][3]
                passes.append((number, part, start, end, part[0][1] < part[-1][1] or (part is own[0] and rises >= 2)))
    kept = []
    for number, part, _, end, _ in passes:
        later = [o for _, o, start, _, trains in passes if trains and o[0][0] == part[0][0] and start > end]
        limits = [o[0][1] for o in later]
        if any(min(limits) < point[1] < min(map(steady_step, later)) for point in part if later):
            limits = list(map(steady_step, later))
        steps = [point[1] for _, written in sessions for point in written if point[0] == part[0][0]]
        limits = [] if all(a < b for a, b in pairwise(steps)) else limits
        ended = sessions[number][1][-1][3]
        limits += [step for step, written in sessions if step is not None and written[0][3] > ended]
        kept += [point[:3] for point in part if all(point[1] < limit for limit in limits)]
    return sorted(kept, key=lambda point: point[2])


@pytest.mark.parametrize("seed", range(25))
def test_latest_equals_the_rule_in_plain_python(seed, tmp_path, chunking):
    rng, expected, count = random.Random(seed), [], 0
    for run in "abc":
        sessions, files = [], []
        for _ in range(rng.randint(1, 4)):
            time, events = rng.random() * 90, []
            for part in range(rng.choice([1, 1, 2])):
                purged = rng.randrange(20) if part or rng.random() < 0.2 * (seed % 2) else None
                events += [] if purged is None else at(time, purge(purged))
                step, written = rng.randrange(-5, 20), []
                for _ in range(rng.choice([1, 2, 12])):
                    tag, step, count, time = (
                        rng.choice("xy"),
                        step + rng.choice([0, 1, 1, 2, 9, -6]),
                        count + 1,
                        time + 1,
                    )
                    written.append((tag, step, count, time))
                    events += at(time, logs.scalar(tag, step, count)) + at(time, logs.image(tag, step))
                sessions.append((purged, written))
            files.append(events)
        write(tmp_path / run, *files)
        expected += by_the_rule(sessions)
    chunking(rng.choice([300, 9000]), 2)
    assert latest(tmp_path) == expected
    assert points(tfwire.scan_scalars(tmp_path, latest=True).read_all()) == expected
    assert points(tfwire.read_images(tmp_path, latest=True), "tag", "step") == [point[:2] for point in expected]


def test_merging_drops_what_the_later_run_replaced(tmp_path):
    write(tmp_path / "in/a", at(0, *curve("x", range(5), 1)))
    write(tmp_path / "in/b", at(50, *curve("x", [3, 4, 5], 2)))
    tfwire.rewrite_logs(tmp_path / "in", tmp_path / "out", merge=True, latest=True)
    assert points(tfwire.read_scalars(tmp_path / "out")) == [("x", step, 1 + (step > 2)) for step in range(6)]
    tfwire.rewrite_logs(tmp_path / "in", tmp_path / "moved", merge=True, latest=True, offset=1)
    assert points(tfwire.read_scalars(tmp_path / "moved")) == [("x", step, 1 + (step > 3)) for step in range(7)]


@pytest.mark.parametrize("named", [True, False])
def test_an_offset_moves_a_file_that_counts_from_zero_again(named, cases, tmp_path):
    folder = cases / "logs/counted-from-zero-again"
    tfwire.rewrite_logs(sorted(folder.iterdir()) if named else folder, tmp_path, merge=True, offset="auto", latest=True)
    assert tfwire.read_scalars(tmp_path)["step"].to_pylist() == [*range(6)]


def test_an_offset_leaves_a_true_resume_and_says_so(tmp_path):
    write(tmp_path / "in", at(0, *curve("x", range(5), 1)), at(50, logs.hparams(a=1), *curve("x", [3, 4, 5], 2)))
    with pytest.warns(tfwire.TfwireWarning, match="moved nothing"):
        tfwire.rewrite_logs(tmp_path / "in", tmp_path / "out", merge=True, offset="auto")
    assert tfwire.read_scalars(tmp_path / "out") == tfwire.read_scalars(tmp_path / "in")
