"""What held the memory at the peak, what leaks, and why a run ran out. Imports point down this list.

reader, recording, compare, summary   what users call, and the plain data for the viewer
trace                                 the result that `read_memory` returns
answers/                              the findings in sentences
analysis/                             peaks, holders, steps, leaks and the causes of failures
sources/                              logs, dumps, profiles and RunMetadata, read into the types below
ledger, dump                          an allocator's table of buffers; what is told of one failed allocation
program                               which line of the user's program ran which op
columnset                             typed tables of NumPy columns

`startup/` is not imported here: it runs inside the program that is being recorded.
"""
