"""What held the memory at the peak, what leaks, and why a run ran out.

sources, streams, reader       which kind of input a path is, and its bytes
lines, layouts, blocks, log    text into columns; `messages` gives the same records as messages
replay, bfc, dumps             the memory log, the allocator's own lines, out-of-memory dumps
profile, step_stats            the profiler's .xplane.pb, RunMetadata
ledger, columns                the one table of allocations that all of those fill
allocator, holders, steps,
growth, oom, compare           the one analysis
trace, answers                 the result, as data and in sentences
recording                      running a program so that it writes the right log
"""
