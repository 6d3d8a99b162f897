"""The replay against an allocator whose true figures are known."""
# ruff: noqa: E501

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.memory.simulated import ALLOCATOR, Run, leak, train
from tfwire import TfwireError

# How a buffer is made, its size, and which live one is freed before.
actions = st.tuples(
    st.sampled_from(["a", "scope/b", "eager", "xla"]),
    st.sampled_from([4, 200, 300, 700, 1000, 1500, 5000, 9000]),
    st.none() | st.integers(0, 9),
)


def play(program, **options):
    run, live = Run(**options), []
    run.next_step()
    run.allocate("first", 4)
    for how, size, index in program:
        if index is not None and live:
            run.free(*live.pop(index % len(live)))
        # XLA's frees are matched by size, so its sizes are its own here.
        live.append((run.allocate(None if how in ("eager", "xla") else how, size + 4 * (how == "xla")), how != "xla"))
    return run


@given(st.lists(actions, max_size=40))
def test_with_the_allocators_lines_the_peak_and_its_holders_are_exact(only, program):
    run = play(program)
    allocator = only(run.text())
    assert (allocator.peak_bytes, allocator.exact) == (run.peak, True)
    assert {holder.owner: holder.bytes for holder in allocator.holders} == run.holders_at_peak()


@given(st.lists(actions.filter(lambda action: action[0] != "xla"), max_size=40))
def test_the_padding_of_unlogged_buffers_is_worked_out(read, program):
    run = play(program)
    sizes = [buffer.size for buffer, is_made, *_ in run.events if is_made]
    assert read(run.text()).allocations["allocated_bytes"].to_pylist() == sizes


@given(st.lists(actions, max_size=40), st.booleans(), st.data())
def test_a_log_that_is_cut_never_overstates(read, program, allocator_lines, data):
    run = play(program, allocator_lines=allocator_lines)
    lines = run.lines[data.draw(st.integers(0, len(run.lines) - 1)) :]
    for index in data.draw(st.lists(st.integers(0, len(lines) - 1), max_size=3)):
        if "__LOG_MEMORY__" in lines[index]:
            lines[index] = lines[index][: data.draw(st.integers(105, 340))].rstrip("\n") + "\n"
    try:
        allocators = read("".join(lines)).allocators.values()
    except TfwireError:
        return
    for allocator in allocators:
        assert allocator.peak_bytes == run.peak if allocator.exact else allocator.peak_bytes <= run.peak


def test_without_the_allocators_figure_even_a_right_peak_is_a_lower_bound(only):
    run = train(Run(allocator_lines=False))
    allocator = only(run.text())
    assert (allocator.peak_bytes, allocator.exact, allocator.gaps) == (run.peak, False, None)


def test_peak_lines_alone_give_the_peak_and_the_rest_has_no_owner(only):
    run = train(Run(), eager=True)
    allocator = only("".join(line for line in run.lines if "Raw " not in line))
    assert (allocator.peak_bytes, allocator.exact) == (run.peak, True)
    assert [holder.owner for holder in allocator.holders] == ["(unknown)"]


def test_records_that_contradict_the_allocator_are_not_exact(only):
    run = train(Run(), keep=leak)
    peaks = [line for line in run.lines if "New Peak" in line]
    allocator = only("".join(line for line in run.lines if line not in peaks[2:]))
    assert (allocator.peak_bytes, allocator.exact) == (run.peak, False)
    assert "lines are missing" in allocator.notes[0]


def test_a_peak_line_that_is_cut_makes_up_no_allocator(only):
    run = train(Run())
    last = max(index for index, line in enumerate(run.lines) if "New Peak" in line)
    assert only("".join(run.lines[: last + 1])[:-4]).peak_bytes == run.peak


def test_the_onednn_allocator_counts_only_large_buffers(only):
    assert not only(train(Run(allocator="mklcpu")).text()).exact


def test_a_recording_that_broke_off_is_not_exact(only):
    text = b"tfwire record: started\n" + train(Run()).text()
    assert only(text + b"tfwire record: ended with status 0\n").exact
    assert not only(text).exact
    assert "breaks off" in only(text).answer


def test_a_log_without_its_beginning_says_so(only):
    lines = train(Run(), steps=20).lines
    assert "beginning seems to be cut off" in only("".join(lines[len(lines) // 2 :])).gaps


def test_frees_without_ids_do_not_make_a_leak_or_a_high_peak(only):
    run = train(Run(allocator_lines=False), keep=lambda step, kept: 1)
    lines = [
        line.replace("allocation_id", "x").split("x:")[0] + f'allocator_name: "{ALLOCATOR}" }}\n' for line in run.lines
    ]
    allocator = only("".join(new if "Dealloc" in old else old for old, new in zip(run.lines, lines, strict=True)))
    assert 0 < allocator.peak_bytes <= run.peak
    assert allocator.gaps
    assert not allocator.growth


def test_swapped_lines_of_two_threads_keep_their_sizes(only):
    run = Run()
    run.allocate("first", 4)
    small, large = run.allocate(None, 256), run.allocate(None, 25_600)
    first, second = (index for index, line in enumerate(run.lines) if "  256" in line and "0x" in line)
    run.lines[first], run.lines[second] = run.lines[second], run.lines[first]
    run.free(large)
    run.allocate("later", 51_200)
    run.free(small)
    assert only(run.text()).timeline().total[-4:] == [26_112, 512, 51_712, 51_456]


RECORDS = """
__LOG_MEMORY__ MemoryLogStep { step_id: 1 handle: "x_id:0->/init/0/;0" }
__LOG_MEMORY__ MemoryLogRawAllocation { step_id: -3 operation: "TF_NewTensor" num_bytes: 300 ptr: 16 allocation_id: 1 $ }
__LOG_MEMORY__ MemoryLogTensorAllocation { step_id: -6 kernel_name: "Unknown" tensor { dtype: DT_INT32 shape { } @ 2 } } }
__LOG_MEMORY__ MemoryLogTensorOutput { step_id: 1 kernel_name: "caf\\303\\251" index: 1 tensor { dtype: DT_BOOL shape { } @ 2 } } }
__LOG_MEMORY__ MemoryLogTensorOutput { step_id: 1 kernel_name: "old" tensor { dtype: DT_HALF shape { dim { size: 2 } } @ 3 } } }
__LOG_MEMORY__ MemoryLogTensorOutput { step_id: 1 kernel_name: "next" tensor { dtype: DT_HALF shape { dim { size: 1 } } @ 3 } } }
__LOG_MEMORY__ MemoryLogTensorOutput { step_id: 1 kernel_name: "empty" tensor { dtype: DT_FLOAT shape { dim { } } } }
__LOG_MEMORY__ MemoryLogTensorOutput { kernel_name: "fed" tensor { shape { } allocation_description { requested_bytes: 9 $ } } }
__LOG_MEMORY__ MemoryLogRawDeallocation { step_id: -3 operation: "C Api" allocation_id: 1 $ deferred: true }
__LOG_MEMORY__ MemoryLogRawDeallocation { step_id: -3 operation: "C Api" allocation_id: 1 $ }
__LOG_MEMORY__ MemoryLogTensorDeallocation { allocation_id: 2 $ }
""".replace("@", "allocation_description { requested_bytes: 4 allocated_bytes: 256 $ allocation_id:").replace(
    "$", 'allocator_name: "gpu_bfc"'
)


def test_each_of_the_six_messages(read):
    names = ["owner", "passed_to", "dtype", "shape", "requested_bytes", "allocated_bytes", "step", "start", "end"]
    assert [tuple(row.values()) for row in read(RECORDS).allocations.select(names).to_pylist()] == [
        ("TF_NewTensor", [], None, None, 300, 512, -3, 3, 10),
        ("café", [], "int32", [], 4, 256, -6, 4, 12),
        ("old", ["next"], "float16", [2], 4, 256, None, 6, None),
    ]


def test_sizes_that_overflow_are_refused(read):
    line = '__LOG_MEMORY__ MemoryLogRawAllocation { num_bytes: %d allocation_id: %d allocator_name: "cpu" }\n'
    with pytest.raises(TfwireError, match="1 EiB"):
        read("".join(line % (10**18 - 1, number) for number in range(1, 12)))
