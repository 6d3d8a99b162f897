"""Profiles, RunMetadata and binary memory dumps."""

from fuzz.memory_text import check_trace as check
from tests.memory.simulated import Run, leak, train

__all__ = ["check", "seeds"]


def seeds():
    run = train(Run(limit=1 << 20), 4, 1, leak)
    yield run.profile()
    yield run.profile(skip=5, marks=True)
    yield run.profile(skip=9, inline=True, threads=1)
    yield run.run_metadata()
    yield run.binary_dump()
