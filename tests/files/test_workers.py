import subprocess
import sys
import threading

import pytest

from tfwire.files.workers import map_all, ordered_map


def test_results_come_in_order_with_few_tasks_made_ahead():
    made = []
    results = ordered_map(abs, (made.append(number) or -number for number in range(100)), 3)
    assert next(results) == 0 and len(made) == 6
    assert list(results) == [*range(1, 100)]


def test_tasks_run_side_by_side():
    meeting = threading.Barrier(3)
    assert sorted(map_all(meeting.wait, [10] * 3, 3)) == [0, 1, 2]


@pytest.mark.parametrize("workers", [0, 1, 2])
def test_every_item_has_its_turn_before_a_failure_is_raised(workers):
    done = []
    with pytest.raises(ZeroDivisionError):
        map_all(lambda number: done.append(1 / number), range(50), workers)
    assert len(done) == 49


def test_workers_run_while_the_interpreter_exits():
    program = "import atexit, tfwire.files.workers as w; atexit.register(lambda: print(w.map_all(abs, [-1, -2], 2)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[1, 2]"
