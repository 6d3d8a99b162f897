"""Holders, steps and growth, the same from every source."""

import pickle
import random

import pytest

from tests.memory.simulated import ALLOCATOR, Run, leak, train
from tfwire import TfwireError, compare_memory

LEAKER = "model/block_0/conv"
SOURCES = {
    "log": lambda **program: train(Run(allocator_lines=False), **program).text(),
    "eager": lambda **program: train(Run(), eager=True, **program).text(),
    "function with lines": lambda **program: train(Run(), marked=True, **program).text(),
    "eager with lines": lambda **program: train(Run(), eager=True, marked=True, **program).text(),
    "profile": lambda **program: train(Run(), **program).profile(),
    "marked profile": lambda **program: train(Run(), **program).profile(marks=True),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("steps", [4, 5, 30])
def test_a_leak_is_named_with_its_rate(only, source, steps):
    (growth,) = only(SOURCES[source](steps=steps, keep=leak)).growth
    assert growth[:3] == ({"eager": "(unknown)", "eager with lines": "Conv2D"}.get(source, LEAKER), 40_000, steps)
    assert (growth.line, growth.called_from) == (("net.py:12", "train.py:42") if "lines" in source else (None, None))


def test_a_leak_among_many_like_layers_is_counted_by_the_step(only):
    (growth,) = only(SOURCES["eager"](steps=9, layers=60, keep=leak)).growth
    assert (growth.bytes_per_step, growth.steps) == (40_000, 9)


def test_where_layers_pass_for_steps_the_total_growth_is_still_right(only):
    # The backward pass has no size of its own, so nothing tells a step from seven layers.
    program = {"steps": 12, "layers": 56, "gradient": 100_000}
    (growth,) = only(SOURCES["eager"](keep=leak, **program)).growth
    assert growth.bytes_per_step * growth.steps == pytest.approx(12 * 40_000, rel=0.1)
    assert not only(SOURCES["eager"](**program)).growth


@pytest.mark.parametrize(
    ("keep", "rate"),
    [(lambda step, kept: step // 5, 8000), (lambda step, kept: max(0, step - 20), 40_000)],
    ids=["every fifth step", "after a while"],
)
def test_slow_and_late_leaks(only, keep, rate):
    (growth,) = only(SOURCES["log"](steps=61, keep=keep)).growth
    assert (growth.owner, growth.bytes_per_step) == (LEAKER, rate)


def test_a_buffer_that_is_replaced_by_a_larger_one_leaks(only):
    (growth, *_) = only(SOURCES["log"](layers=1, keep=lambda step, kept: 1, batch=lambda step: step + 1)).growth
    assert (growth.owner, growth.bytes_per_step) == (LEAKER, 40_000)


@pytest.mark.parametrize("source", ["log", "eager", "marked profile", "function with lines", "eager with lines"])
@pytest.mark.parametrize(
    "keep",
    [
        lambda step, kept: 0,
        lambda step, kept: 1,
        lambda step, kept: min(kept, 20),
        lambda step, kept: kept if (step + 1) % 7 else 0,
        lambda step, kept: kept if (step + 1) % 15 else 0,
        lambda step, kept: 0 if step == 12 else kept,
    ],
    ids=["nothing", "the last result", "a queue that fills", "short epochs", "two epochs", "a longer second epoch"],
)
def test_what_is_kept_for_a_while_is_no_leak(only, source, keep):
    allocator = only(SOURCES[source](steps=30, keep=keep))
    assert (allocator.growth, allocator.like_steps) == ([], 30)
    assert ("Nothing grows" in allocator.answer) == (
        allocator.steps[-1].start_bytes < allocator.steps[1].start_bytes + 40_000
    )


@pytest.mark.parametrize("steps", [4, 6, 12])
def test_batches_of_varying_size_are_no_leak(only, steps):
    for seed in range(15):
        sizes = random.Random(seed).choices(range(1, 9), k=steps)
        assert not only(SOURCES["log"](steps=steps, keep=lambda step, kept: 1, batch=sizes.__getitem__)).growth


def test_results_that_are_joined_and_dropped_are_no_leak(only):
    run = train(Run(), keep=leak)
    results = [buffer for buffer in run.live.values() if buffer.op == LEAKER]
    run.allocate(None, sum(buffer.requested for buffer in results))
    assert only(run.text()).growth
    for buffer in results:
        run.free(buffer)
    assert not only(run.text()).growth


def test_three_steps_are_listed_but_not_judged(only):
    allocator = only(SOURCES["log"](steps=3, layers=20, keep=leak))
    assert (len(allocator.steps), allocator.steps_inferred, allocator.like_steps, allocator.growth) == (3, False, 0, [])


def test_the_input_pipelines_steps_are_not_the_models(only):
    run = Run(allocator_lines=False)
    for _ in range(6):
        for _ in range(5):
            run.next_step()
            example = run.allocate("map/decode", 1000)
            run.output("map/cast", example)
            run.free(example)
        run.next_step()
        run.output("relu", run.allocate("dense", 8000))
    allocator = only(run.text())
    assert [growth[:3] for growth in allocator.growth] == [("dense", 8000, 6)]
    assert [step.start_bytes for step in allocator.steps] == [8192 * step for step in range(6)]


@pytest.mark.parametrize("source", ["text", "profile", "run_metadata"])
def test_every_source_gives_the_same_table(read, source):
    run = train(Run(), keep=leak)
    trace = read(getattr(run, source)())
    made = [buffer for buffer, is_made, *_ in run.events if is_made]
    assert trace.allocations.select(["owner", "dtype", "shape", "requested_bytes", "allocated_bytes"]).to_pylist() == [
        {
            "owner": buffer.op,
            "dtype": "float32",
            "shape": [1, buffer.requested // 4],
            "requested_bytes": buffer.requested,
            "allocated_bytes": buffer.size,
        }
        for buffer in made
    ]
    assert {holder.owner: holder.bytes for holder in trace.allocators[ALLOCATOR].holders} == run.holders_at_peak()


def test_scratch_padding_and_scopes(only):
    run = Run()
    run.next_step()
    hole, _ = run.allocate("tmp", 1024), run.allocate("net", 256)
    run.free(hole)
    padded = run.allocate("net/a/conv", 700)
    run.free(run.allocate("net/b/conv", 5120, output=False))
    run.output("net/b/relu", padded)
    allocator = only(run.text())
    assert (allocator.peak_bytes, allocator.scratch_bytes, allocator.padding_bytes) == (6400, 5120, 324)
    assert allocator.holders[1] == ("net/a/conv", 1024, 700, 0, 1, ("float32[1,175]",), ("net/b/relu",), None)
    assert allocator.scopes == [
        ("net", "", 6400),
        ("net/b", "net", 5120),
        ("net/b/conv", "net/b", 5120),
        ("net/a", "net", 1024),
        ("net/a/conv", "net/a", 1024),
    ]


def test_a_thinned_timeline_keeps_the_peak_and_adds_up(only):
    run = train(Run(), steps=50, layers=6, batch=lambda step: 9 if step == 31 else 1)
    allocator = only(run.text())
    assert allocator.timeline(10**6).total == [in_use for *_, in_use, _ in run.events]
    timeline = allocator.timeline(points=20, owners=2)
    assert len(timeline.total) <= 20
    assert max(timeline.total) == run.peak == allocator.steps[31].peak_bytes
    assert allocator.peak_step == 31
    assert [sum(levels) for levels in zip(*timeline.owners.values(), strict=True)] == timeline.total
    assert list(timeline.owners)[2:] == ["(other)"]


def test_a_trace_can_be_pickled(read):
    trace = read(SOURCES["log"](keep=leak))
    assert pickle.loads(pickle.dumps(trace)).to_dict() == trace.to_dict()
    assert f"Leak: {LEAKER}" in repr(trace)


def test_comparison(read):
    new, old = train(Run(), keep=leak), train(Run(allocator="other_bfc"))
    (change,) = compare_memory(read(new.text()), read(old.text())).allocators.values()
    assert sum(owner.change_bytes for owner in change.changes) == new.peak - old.peak
    assert (change.changes[0].owner, change.changes[0].bytes_per_step) == (LEAKER, 40_000)
    assert f"New leak: {LEAKER}" in change.answer


def test_lower_bounds_have_no_difference(read):
    new, old = read(SOURCES["log"](keep=leak)), read(SOURCES["profile"]())
    answer = compare_memory(new, old).allocators[ALLOCATOR].answer
    assert "at least" in answer
    assert ": +" not in answer
    with pytest.raises(TfwireError, match="no allocations to compare"):
        compare_memory(new, read("Out of memory while trying to allocate 12 bytes\n"))
