"""Dumps in each of their wordings. The GPU lines follow public reports."""

import pytest

from tests.memory.simulated import ALLOCATOR, Run, leak, train
from tfwire import read_memory

MIB = 1 << 20
HEAD = "Allocator (GPU_0_bfc) ran out of memory trying to allocate 3.00MiB"
STATS = "Limit:  8388608\nInUse:  4194304\nMaxInUse:  6291456\n"
CHUNKS = {
    "2017": ("Chunk at 0x{:x} of size {}", "Free at 0x{:x} of size {}"),
    "2018": ("Chunk at {:016X} of size {}", "Free  at {:016X} of size {}"),
    "1.15": ("InUse at 0x{:x} next 1 of size {}", "Free  at 0x{:x} next 18446744073709551615 of size {}"),
    "2.4": ("InUse at {:x} of size {} next 2", "Free  at {:x} of size {} next 3"),
    "2.5": (
        "InUse at {:x} of size {} by op a/b action_count 3 step 0 next 2",
        "Free  at {:x} of size {} by op UNKNOWN",
    ),
    "2.22": ("InUse at {:x} of size {} tag lower next 2", "Free  at {:x} of size {} tag lower next 2"),
}


def chunks(form="2.4"):
    return "".join(CHUNKS[form][index % 2].format(0xA00000000 + index * 2 * MIB, 2 * MIB) + "\n" for index in range(4))


@pytest.mark.parametrize(
    ("head", "op"),
    [
        ("Ran out of memory trying to allocate 3.00MiB.  See logs for memory state.", None),
        (HEAD + ".  Current allocation summary follows.", None),
        (HEAD + " (rounded to 3145728).  Current allocation summary follows.", None),
        (HEAD + " (rounded to 3145728)", None),
        (HEAD + " (rounded to 3145728)requested by op ", None),
        (HEAD + " (rounded to 3145728)requested by op model/conv", "model/conv"),
        (HEAD + " (rounded to 3145728) from the lower end requested by op Fill", "Fill"),
    ],
)
def test_heads(read, head, op):
    (event,) = read(f"{head}\n{chunks()}{STATS}").oom
    assert (event.requested_bytes, event.op, event.cause) == (3 * MIB, op, "fragmented")


@pytest.mark.parametrize("form", CHUNKS)
def test_chunks(read, form):
    trace = read(f"{HEAD}\n{chunks(form)}{STATS}")
    (event,) = trace.oom
    assert (event.in_use_bytes, event.free_bytes, event.largest_hole_bytes) == (4 * MIB, 4 * MIB, 2 * MIB)
    assert [chunk.owner for chunk in event.chunks] == ["a/b" if form == "2.5" else "(unknown)", None] * 2
    assert (trace.allocators[ALLOCATOR].peak_bytes, trace.allocators[ALLOCATOR].exact) == (6 * MIB, False)


def test_the_oldest_dumps_have_their_head_at_the_end(read):
    dump = f"{chunks('2017')}{STATS}{'*_' * 50}\nRan out of memory trying to allocate 3.00MiB.  See logs.\n"
    events = read(2 * (dump + "Resource exhausted: OOM when allocating tensor with shape[3,262144]\n")).oom
    assert [(event.cause, event.certain, event.tensor) for event in events] == [("fragmented", True, "[3,262144]")] * 2


@pytest.mark.parametrize(
    ("limit", "pool", "in_use", "cause", "advice"),
    [
        (2, 2, 1, "too_large", "this one tensor"),
        (32, 32, 30, "full", "batch size"),
        (32, 30, 28, "full", "batch size"),
        (32, 32, 20, "fragmented", "cuda_malloc_async"),
        (5, 3, 1, "fragmented", "memory growth"),
        (32, 16, 15, "full", "another process"),
    ],
)
def test_causes(read, limit, pool, in_use, cause, advice):
    pool_line = f"Total bytes in pool: {pool * MIB} memory_limit_: {limit * MIB} available bytes: 0"
    (event,) = read(f"{HEAD}\n{pool_line}\nInUse:  {in_use * MIB}\nLargestFreeBlock:  0\n").oom
    assert (event.cause, event.certain, event.largest_hole_bytes) == (cause, True, None)
    assert advice in event.advice


def test_a_dump_with_chunks_left_out_goes_by_its_statistics(read):
    (event,) = read(f"{HEAD}\n{chunks()}...\nLimit:  64.00MiB\nInUse:  63.00MiB\n").oom
    assert (event.cause, event.in_use_bytes, event.largest_hole_bytes) == ("full", 63 * MIB, None)


@pytest.mark.parametrize(
    ("picture", "cause"), [("*" * 95 + "x__**", "full"), ("***__" * 20, "fragmented"), ("*" + "_" * 99, None)]
)
def test_with_only_the_map_the_cause_is_not_certain(read, picture, cause):
    trace = read(f"{HEAD}\n{picture}\nRESOURCE_EXHAUSTED: Out of memory while trying to allocate 3145700 bytes.\n")
    assert [(event.cause, event.certain, event.requested_bytes) for event in trace.oom] == [(cause, False, 3145700)]


def test_a_traceback_alone_gives_the_request(read):
    error = "OOM when allocating tensor with shape[32,1000] and type half on /device:GPU:0 by allocator GPU_0_bfc\n"
    (event,) = read(error * 3).oom
    assert (event.allocator, event.requested_bytes, event.tensor) == (ALLOCATOR, 64_000, "float16[32,1000]")
    assert event.cause is None


@pytest.mark.parametrize("middle", [" with freed_by_count=0", ""])
def test_the_harmless_warning_is_no_failure(read, middle):
    trace = read(f"{HEAD}{middle}. The caller indicates that this is not a failure, but may mean gains.\n" * 2)
    assert (trace.oom, trace.harmless) == ([], [(ALLOCATOR, 3 * MIB, 2)])
    assert "not a failure" in trace.answer


def test_each_failure_gets_the_owners_of_its_own_moment(read):
    run = Run(limit=MIB)
    for owner in ("first", "second"):
        buffer = run.allocate(owner, 400_000)
        run.fail("next", 700_160)
        run.free(buffer)
    assert [(event.cause, event.holders[0].owner) for event in read(run.text()).oom] == [
        ("full", "first"),
        ("full", "second"),
    ]


def test_a_binary_dump_joins_the_log_at_its_moment(tmp_path):
    run = train(Run(allocator_lines=False, limit=MIB), keep=leak)
    (tmp_path / "dump").write_bytes(run.binary_dump())
    expected = [(size, buffer and buffer.op) for _, size, buffer in run.chunks()]
    for buffer in list(run.live.values()):
        run.free(buffer)
    (tmp_path / "log").write_bytes(train(run).text())
    (event,) = read_memory([tmp_path / "log", tmp_path / "dump", tmp_path / "dump"]).oom
    assert [(chunk.bytes, chunk.owner) for chunk in event.chunks] == expected
    assert not event.certain
