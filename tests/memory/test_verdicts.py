"""Leaks at any period, what only looks like one, and advice that follows from them, on simulated programs."""

import pytest

from tests.memory.simulated import ALLOCATOR, Run, leak, train
from tfwire.memory.summary import summarize

KIB, MIB = 1 << 10, 1 << 20


def call(run, function="__inference_step_1", lines="train.py:30", work=MIB):
    run.next_step()
    scratch = run.allocate("dense", work)
    run.output("relu", scratch)
    run.free(scratch)
    run.mark("ran", function, lines)


def variable(run, size, lines):
    buffer = run.eager("Fill", size, lines)
    run.mark("ran", "VarHandleOp", lines)
    return buffer


def search(trials, frees=False):
    run = Run()
    for trial in range(trials):
        weights = [variable(run, size, "train.py:9") for size in (MIB, MIB, 4 * KIB)]
        for _ in range(4):
            call(run, f"__inference_step_{trial}")
        for buffer in weights * frees:
            run.free(buffer)
    return run.text()


def test_a_leak_for_each_model(only):
    allocator = only(search(6))
    (growth,) = allocator.growth
    assert (growth.line, growth.bytes_per_period, growth.steps_per_period) == ("train.py:9", 2 * MIB + 4 * KIB, 4)
    assert (growth.cause, allocator.retracing) == ("variables", [])
    assert "Leak: train.py:9 (Fill) keeps 2.0 MiB more every 4 steps" in allocator.answer
    assert "Nothing grows" in only(search(6, frees=True)).answer


def test_too_few_rises_are_neither_accused_nor_cleared(only):
    allocator = only(search(3))
    assert not allocator.growth
    assert "Lasting memory rose by 4.0 MiB, most from train.py:9" in allocator.answer
    assert "No leak" not in allocator.answer


def test_retracing_is_named_as_the_cause(only):
    run = Run()
    for number in range(8):
        run.step = -6
        run.allocate("Unknown (from Proto)", MIB, output=False)
        call(run, f"__inference_step_{number}")
    allocator = only(run.text())
    assert [(one.bytes_per_step, one.line, one.cause) for one in allocator.growth] == [
        (MIB, "train.py:30", "retracing")
    ]
    assert allocator.retracing == [("step", "train.py:30", 8)]


@pytest.mark.parametrize(("size", "leaks"), [(4, False), (1024, False), (16 * KIB, True)])
def test_a_leak_must_matter(only, size, leaks):
    run = Run()
    for _ in range(30):
        call(run)
        run.eager("Mean", size, "train.py:31")
    allocator = only(run.text())
    assert bool(allocator.growth) == leaks
    assert ("too little to matter" in allocator.answer) != leaks


@pytest.mark.parametrize(("later_steps", "leaks"), [(0, True), (4, True), (40, False)])
def test_what_one_loop_keeps_for_a_longer_one_is_no_leak(only, later_steps, leaks):
    run = Run()
    for _ in range(20):
        call(run, "__inference_features_1", work=8 * MIB)
        run.eager("Identity", 64 * KIB, "train.py:31")
    for _ in range(later_steps):
        call(run, "__inference_head_2", "train.py:40")
    assert bool(only(run.text()).growth) == leaks


@pytest.mark.parametrize("work", [MIB, 100 * MIB])
def test_a_leak_in_the_last_of_two_loops(only, work):
    run = Run()
    for _ in range(16):
        call(run, work=work)
    for _ in range(8):
        call(run, "__inference_predict_2", "train.py:40")
        run.eager("Softmax", 64 * KIB, "train.py:41")
    assert [(one.line, one.steps) for one in only(run.text()).growth] == [("train.py:41", 8)]


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_elements_that_were_prefetched_count_from_when_they_are_fetched(only, is_shuffled):
    run = Run()
    elements = [run.allocate(None, 64 * KIB) for _ in range(40 if is_shuffled else 10)]
    run.lines = [line.replace("24801", "7") for line in run.lines]
    for _ in range(10):
        run.mark("ran", "IteratorGetNext", "train.py:29", "float32[128,128]")
        call(run)
        if is_shuffled:
            run.free(elements.pop())
    leaks = [(one.line, one.bytes_per_step) for one in only(run.text()).growth]
    assert leaks == ([] if is_shuffled else [("train.py:29", 64 * KIB)])


@pytest.mark.parametrize(("context", "leaks"), [("+0", True), ("0", False)])
def test_the_layers_of_one_call_are_not_steps(only, context, leaks):
    run = Run()
    for _ in range(12):
        run.eager("Relu", MIB, "train.py:5", context=context)
    assert bool(only(run.text()).growth) == leaks


def test_a_failure_in_the_first_step_is_not_blamed_on_kept_results(read):
    run = Run(limit=16 * MIB)
    for _ in range(7):
        run.eager("MatMul", MIB, "net.py:11", "taped")
        run.eager("Relu", MIB, "net.py:12", "taped")
    run.fail("MatMul", 3 * MIB)
    run.mark("failed", "", "net.py:11")
    trace = read(run.text())
    assert (trace.oom[0].line, trace.allocators[ALLOCATOR].growth) == ("net.py:11", [])
    assert "before a first step was done" in trace.oom[0].advice


@pytest.mark.parametrize(("keep", "advice"), [(leak, "Stop the leak from net.py:12"), (lambda *_: 0, "shows no leak")])
def test_a_later_failure_is_blamed_on_a_leak_only_if_there_is_one(read, keep, advice):
    run = train(Run(limit=MIB), keep=keep, marked=True)
    run.fail("model/block_1/conv", MIB - 256)
    run.mark("failed", "", "train.py:42")
    (event,) = read(run.text()).oom
    assert (event.cause, event.line) == ("full", "net.py:12")
    assert advice in event.advice


def test_a_node_goes_to_the_line_in_its_own_function(read):
    run = Run()
    run.mark("traced", "dense", "a.py:1", context="first")
    run.mark("traced", "dense", "b.py:2", context="second")
    for function in ("first", "second"):
        call(run, f"__inference_{function}_1")
    run.next_step()
    run.allocate("while/body/_1/StatefulPartitionedCall/dense", 4)
    run.allocate("ArithmeticOptimizer/fused", 4)
    run.mark("ran", "__inference_third_1", "c.py:3")
    assert read(run.text()).allocations["line"].to_pylist() == ["a.py:1", "b.py:2", "b.py:2", "c.py:3"]


def test_each_thread_has_its_own_ops(read):
    run = Run()
    run.allocate(None, 1024)
    first = len(run.lines)
    run.eager("Mul", 2048, "worker.py:2")
    run.lines[first:] = [line.replace("24801", "24802") for line in run.lines[first:]]
    run.mark("ran", "Add", "main.py:1", "float32[16,16]")
    assert read(run.text()).allocations.select(["owner", "line", "shape"]).to_pylist() == [
        {"owner": "Add", "line": "main.py:1", "shape": [16, 16]},
        {"owner": "Mul", "line": "worker.py:2", "shape": [512]},
    ]


@pytest.mark.parametrize("eager", [False, True])
def test_markers_change_no_figure_and_every_row_adds_up(read, eager):
    plain, marked = (read(train(Run(), keep=leak, eager=eager, marked=marked).text()) for marked in (False, True))
    assert plain.allocations["allocated_bytes"] == marked.allocations["allocated_bytes"]
    (details,) = summarize(marked).details["allocators"]
    assert details["lines"][0]["line"] == "net.py:12"
    for table in (details["lines"], details["holders"]):
        assert sum(row["requested_bytes"] + row["padding_bytes"] for row in table) == details["peak_bytes"]
