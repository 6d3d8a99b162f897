import numpy as np

from tfwire.wire.spans import PADDING, Recycler, Spans


def address(array):
    return array.__array_interface__["data"][0]


def test_a_buffer_is_used_again_only_when_every_view_of_it_is_gone():
    recycler = Recycler()
    first = recycler(100)
    first[:], place = 7, address(first)
    views = [first[5:][:3], first.data[:2], Spans(first, np.array([1]), np.array([4])).borrow()]
    del first
    others = []
    while views:
        others.append(recycler(100))
        assert address(others[-1]) != place
        views.pop()
    again = recycler(50)
    assert (address(again), again[50:].tolist()) == (place, [0] * PADDING)


def test_a_buffer_that_is_too_small_is_not_used_again():
    recycler = Recycler()
    recycler(10)
    assert len(recycler(1000)) == 1000 + PADDING
