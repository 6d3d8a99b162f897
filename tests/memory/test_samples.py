"""Files that TensorFlow wrote, against the allocator's own figures."""

import pytest

from tfwire import DamageWarning, TfwireError, read_memory, read_memory_records
from tfwire.files import locate
from tfwire.memory.sources.kinds import looks_like_memory

BFC = "bfc_cpu_allocator_for_gpu"
MIB = 1 << 20


@pytest.fixture
def sample(samples):
    return lambda *names: read_memory([samples / "memory" / name for name in names])


@pytest.mark.parametrize(
    ("name", "peak", "exact", "has_gaps", "leaks"),
    [
        ("function-with-allocator-lines.log", 76_635_392, True, False, []),
        ("eager-with-allocator-lines.log", 43_313_920, True, False, []),
        ("session.log", 75_024_384, False, False, []),
        ("leak.log", 80_864_256, False, False, [("conv2", 1_605_632)]),
        ("tiny.log", 4_194_344, False, False, []),
        ("session-tf115.log", 52_320_972, False, False, []),
        ("eager.log", 471_808, False, True, []),
        ("xla.log", 477_952, False, True, []),
        ("run_metadata.pb", 74_533_376, False, False, []),
        ("train.xplane.pb", 75_060_736, True, False, []),
        ("leak.xplane.pb", 33_554_944, True, False, [("features", 4 * MIB)]),
    ],
)
def test_peak_and_leaks(sample, name, peak, exact, has_gaps, leaks):
    trace = sample(name)
    (allocator,) = trace.allocators.values()
    assert (allocator.peak_bytes, allocator.exact, bool(allocator.gaps)) == (peak, exact, has_gaps)
    assert [(growth.owner, growth.bytes_per_step) for growth in allocator.growth] == leaks
    assert sum(holder.bytes for holder in allocator.holders) == peak
    # The table itself adds up to the peak; nothing was filled in to get there.
    assert max(allocator.timeline().total) == peak
    assert ("at least" in trace.answer) != exact
    assert trace.answer.startswith("The true peak may be far higher") == has_gaps
    assert not trace.oom


def test_the_leak_is_followed_through_the_ops_that_pass_it_on(sample):
    (growth,) = sample("leak.log").allocators[BFC].growth
    assert (growth.steps, growth.shapes, growth.passed_to[0]) == (8, ("float32[64,14,14,32]",), "relu2")


@pytest.mark.parametrize("name", ["function-with-allocator-lines.log", "train.xplane.pb", "run_metadata.pb"])
def test_each_source_finds_the_same_scratch_space(sample, name):
    allocator = sample(name).allocators[BFC]
    # RunMetadata does not tell the padding of a buffer that is never output.
    assert allocator.scratch_bytes == pytest.approx((64 if name == "run_metadata.pb" else 43.5) * MIB, rel=0.01)
    assert allocator.holders[0].owner.endswith("Conv2DBackpropInput")


def test_eager_bytes_have_no_owner_and_point_to_the_profiler(sample):
    trace = sample("eager-with-allocator-lines.log")
    assert trace.allocators[BFC].holders[0].owner == "(unknown)"
    assert "profile" in trace.answer


def test_odd_names(sample, samples):
    trace = sample("odd-names.log")
    assert "1 record that is cut short" in trace.notes[0]
    assert trace.allocators["cpu"].timeline().total[-1] == 0
    with pytest.warns(DamageWarning, match="cut short: 1"):
        assert len(list(read_memory_records(samples / "memory/odd-names.log"))) == 318


@pytest.mark.parametrize(
    ("name", "cause", "requested", "in_use"),
    [
        ("oom-fragmented.log", "fragmented", 6 * MIB, 14 * MIB),
        ("oom-full-with-log.log", "full", 3 * MIB, 28 * MIB + 512),
        ("oom-full.memory-dump", "full", None, 28 * MIB + 512),
        ("oom-too-large.log", "too_large", 40 * MIB, 8 * MIB + 512),
        ("oom-too-large-tf115.log", "too_large", 40 * MIB, 8 * MIB + 512),
    ],
)
def test_causes(sample, name, cause, requested, in_use):
    (event,) = sample(name).oom
    assert (event.allocator, event.cause, event.requested_bytes, event.in_use_bytes) == (BFC, cause, requested, in_use)
    assert event.certain == (requested is not None)
    assert sum(holder.bytes for holder in event.holders) == in_use


def test_fragmentation_has_its_figures(sample):
    (event,) = sample("oom-fragmented.log").oom
    assert (event.free_bytes, event.largest_hole_bytes, event.limit_bytes) == (16 * MIB, 2_100_736, 32 * MIB)
    assert {chunk.region for chunk in event.chunks} == {0, 1, 2, 3}


@pytest.mark.parametrize("dumps", [[], ["oom-full.memory-dump"] * 4])
def test_the_log_names_the_chunks(sample, dumps):
    (event,) = sample("oom-full-with-log.log", *dumps).oom
    assert (event.holders[0].owner, event.holders[0].bytes) == ("features", 28 * MIB)
    assert event.holders[0].passed_to == ("activation",)


def test_sessions_own_list_names_the_chunks(sample):
    assert [holder.owner for holder in sample("oom-too-large.log").oom[0].holders] == ["a", "b", "(unknown)"]


def test_traced_steps_in_an_event_log(sample):
    allocator = sample("run-metadata-events").allocators[BFC]
    assert [step.id for step in allocator.steps] == [0, 1]
    assert allocator.steps[-1].peak_bytes == 74_533_376
    assert not allocator.exact


def test_a_profile_without_memory_events_says_why(sample):
    with pytest.raises(TfwireError, match="TF_CPU_ALLOCATOR_USE_BFC"):
        sample("no-memory-events.xplane.pb")


def test_they_are_told_from_other_files(samples):
    for path in samples.rglob("*"):
        if path.is_file() and path.suffix != ".md":
            assert looks_like_memory(locate(path)) == (path.parent.name == "memory"), path
