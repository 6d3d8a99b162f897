"""Dumps as people paste them, and XLA's wordings. The GPU and TPU lines follow the source and public reports."""
# ruff: noqa: E501

import json

import pytest

from tests.memory.simulated import ALLOCATOR, Run
from tfwire import TfwireError, read_memory
from tfwire.files import locate
from tfwire.memory.sources.kinds import looks_like_memory

MIB, GIB = 1 << 20, 1 << 30
WARNING = f"Allocator ({ALLOCATOR}) ran out of memory trying to allocate 3.00MiB with freed_by_count=0."
HARMLESS = WARNING + " The caller indicates that this is not a failure, but this may mean gains."


@pytest.fixture
def case(cases):
    return lambda name: read_memory(cases / "dumps" / f"{name}.log")


@pytest.mark.parametrize(
    ("name", "figures", "words"),
    [
        ("chunk-list-cut", (None, 2 * GIB, None, None), "cut short"),
        ("tail-only", ("full", 128 * MIB, 2_046_820_352, 2 * GIB), "1.9 GiB of the 2.0 GiB"),
        ("statistics-only", ("full", None, 4_187_593_216, 4 * GIB), "the request is unknown"),
        ("two-large-buffers", ("full", GIB, 6_463_422_464, 6_673_137_664), "2 buffers of 3.0 GiB hold 99%"),
        ("wrapped", ("fragmented", GIB, GIB, 2 * GIB), "1.0 GiB was free, but the largest hole was 512.0 MiB"),
        ("tpu", ("too_large", None, None, 16 * GIB), "needs 20.0 GiB of the 16.0 GiB"),
        ("xla-peak-buffers", (None, 9 * GIB, None, None), "net.py:12"),
        ("malloc-async", ("full", GIB, 7_463_763_968, 7 * GIB), "6.95 GiB of the 7.0 GiB"),
        ("driver-refused", ("refused", 32 * MIB, None, None), "outside the program"),
    ],
)
def test_cases(case, name, figures, words):
    trace = case(name)
    (event,) = trace.oom
    assert (event.cause, event.requested_bytes, event.in_use_bytes, event.limit_bytes) == figures
    assert words in trace.answer


def test_every_case_is_known_for_a_memory_record(cases):
    assert all(looks_like_memory(locate(path)) for path in (cases / "dumps").iterdir())


def test_a_cut_list_states_no_totals(case):
    (event,) = case("chunk-list-cut").oom
    assert (event.pool_bytes, event.free_bytes, event.largest_hole_bytes, event.holders) == (None, None, None, [])


def test_xlas_lists(case):
    assert [(one.owner, one.bytes, one.shapes, one.line) for one in case("xla-peak-buffers").oom[0].holders] == [
        ("jit(step)/attention/dot_general", 8 * GIB, ("float32[32,8192,8192]",), "net.py:12"),
        ("jit(step)/mlp/add", GIB, ("float32[32,8192,1024]",), None),
    ]
    assert case("tpu").oom[0].holders[0][:2] == ("jit(step)/attention/dot_general", 8 * GIB)


@pytest.mark.parametrize("form", [lambda text: 2 * (text + "\n"), json.dumps], ids=["repeated", "on one line"])
def test_xlas_list_in_other_forms(case, cases, read, form):
    text = (cases / "dumps/xla-peak-buffers.log").read_text("utf-8")
    assert [event.holders for event in read(form(text)).oom] == [case("xla-peak-buffers").oom[0].holders]


def test_a_tpus_padding(cases, read):
    (event,) = read((cases / "dumps/tpu.log").read_text("utf-8") + "\n     Unpadded size: 512.00M\n").oom
    assert (event.holders[0].requested_bytes, event.holders[0].padding_bytes) == (GIB // 2, 15 * GIB // 2)
    assert "padding" in event.advice


@pytest.mark.parametrize(
    ("error", "requested", "cause"),
    [
        ("Failed to allocate request for 1.50GiB (1610612736B) on device ordinal 0", 3 * GIB // 2, None),
        ("Out of memory allocating 4000 bytes.", 4000, None),
        ("Out of memory while trying to allocate 2.00GiB. [executable_name='jit_f']", 2 * GIB, None),
        (
            "Error allocating device buffer: Attempting to allocate 8.00M. That was not possible. There are 6.43M free.",
            8 * MIB,
            "full",
        ),
        (
            "Attempting to reserve 2.00G at the bottom of memory. That was not possible. There are 3.10G free, 0B",
            2 * GIB,
            "fragmented",
        ),
        (
            "Ran out of memory on HBM, the total memory required for HLO temporaries (64.00G) exceeds available HBM (31.25G).",
            None,
            "too_large",
        ),
        ("failed to allocate 2.00G (2147483648 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY", 2 * GIB, "refused"),
        (
            "a cuMemAllocAsync failed to allocate 512 bytes\nFree memory/Total memory: 9/8000\nLimit: 7000\nInUse: 10",
            512,
            "refused",
        ),
    ],
)
def test_other_wordings(read, tmp_path, error, requested, cause):
    (event,) = read(f"RESOURCE_EXHAUSTED: {error}\n").oom
    assert (event.requested_bytes, event.cause) == (requested, cause)
    assert looks_like_memory(locate(tmp_path / "input"))


def failing(limit=4 * MIB, **options):
    run = Run(allocator_lines=False, limit=limit, **options)
    run.allocate(None, 2 * MIB)
    run.fail("conv", 3 * MIB)
    return run


def test_an_optional_allocation_that_prints_a_dump_is_no_failure(case, read):
    assert (case("harmless-with-dump").oom, case("harmless-with-dump").harmless) == ([], [(ALLOCATOR, 3 * MIB, 1)])
    # Only the first ten dumps are followed by a warning.
    dump = failing().text().decode()
    text = (dump + HARMLESS + "\n") * 10 + dump * 3
    assert (read(text).oom, read(text).harmless) == ([], [(ALLOCATOR, 3 * MIB, 13)])
    trace = read(text + "OOM when allocating tensor with shape[3,262144] and type float\n")
    assert (len(trace.oom), trace.harmless[0].times) == (1, 12)
    # At the usual log level, optional allocations print no dump.
    assert len(read((HARMLESS + "\n") * 10 + dump).oom) == 1


def test_without_its_last_sentence_the_warning_follows_a_failure_of_jax(read):
    trace = read(failing().text().decode() + WARNING + "\n")
    assert ([event.cause for event in trace.oom], trace.harmless) == (["full"], [])
    assert not read(
        "Ran out of memory trying to allocate 1.18GiB.\nThe caller indicates that this is not a failure\n"
    ).oom


def test_two_dumps_in_one_stream(case, cases, read):
    found = [(one.allocator, one.cause, one.in_use_bytes, one.limit_bytes) for one in case("two-gpus-interleaved").oom]
    assert found == [("GPU_0_bfc", "fragmented", GIB, 2 * GIB), ("GPU_1_bfc", "full", 8 * GIB, 8 * GIB)]
    # With like requests, nothing says which pool is whose.
    text = (cases / "dumps/two-gpus-interleaved.log").read_text("utf-8").replace("to 536870912", "to 1073741824")
    assert [(one.cause, one.in_use_bytes, "told apart" in one.answer) for one in read(text).oom] == [
        (None, None, True)
    ] * 2


def test_xlas_list_says_more_than_the_dump_before_it(case, cases, read):
    text = (cases / "dumps/xla-peak-buffers.log").read_text("utf-8").replace("9663676416", str(3 * MIB))
    (event,) = read(failing().text().decode() + text).oom
    assert (event.cause, event.holders) == ("too_large", case("xla-peak-buffers").oom[0].holders)
    assert "dot_general) needs 8.0 GiB" in event.answer


def test_threads_keep_two_dumps_apart(read):
    first, second = failing(), failing(MIB * 9 // 2, allocator="GPU_1_bfc")
    # The statistics are one message of four lines.
    messages = ([*run.lines[:-5], "".join(run.lines[-5:-1]), run.lines[-1]] for run in (first, second))
    text = "".join(one + other.replace("24801", "7") for one, other in zip(*messages, strict=True))
    assert [(event.cause, event.limit_bytes) for event in read(text).oom] == [
        ("full", 4 * MIB),
        ("full", MIB * 9 // 2),
    ]


@pytest.mark.parametrize("width", [60, 80, 81, 97, 120])
@pytest.mark.parametrize("trims", [False, True])
def test_lines_wrapped_at_any_width(read, width, trims):
    text = failing().text().decode()
    rows = [row for line in text.splitlines() for row in (line[at : at + width] for at in range(0, len(line), width))]
    (event,), (whole,) = read("\n".join(row.rstrip() if trims else row for row in rows)).oom, read(text).oom
    assert (event.answer, event.chunks, event.map) == (whole.answer, whole.chunks, whole.map)


def test_no_part_of_a_dump_gives_a_wrong_figure(read):
    run = Run(allocator_lines=False, limit=8 * MIB)
    for buffer in [run.allocate(None, MIB) for _ in range(8)][::2]:
        run.free(buffer, logged=False)
    run.fail("conv", 2 * MIB)
    names = ["cause", "requested_bytes", "limit_bytes", "in_use_bytes", "free_bytes", "largest_hole_bytes"]
    (whole,) = read(run.text()).oom
    # The simulated map is always nearly full, so it is left out.
    for start in range(len(run.lines) - 1):
        for end in range(start + 1, len(run.lines)):
            try:
                events = read("".join(run.lines[start:end])).oom
            except TfwireError:
                continue
            assert len(events) == 1
            assert all(getattr(events[0], name) in (None, getattr(whole, name)) for name in names), (start, end)


def test_ordinary_output_is_no_dump(read):
    with pytest.raises(TfwireError, match="no memory records"):
        read(f"Limit: 5\n{'_' * 100}\nBatch size: 32B\nShape: f32[2]\n")
