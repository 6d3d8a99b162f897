"""The marks by which memory lines are known among a program's other output."""

import re

LABEL = b"__LOG_MEMORY__"
# `record` puts these round a log, so that one that broke off cannot pass for a whole run.
OPENING, CLOSING = b"tfwire record: started", b"tfwire record: ended"
# What the program writes under `record` after each op; startup/sitecustomize.py describes the rest of the line.
MARKER = b"tfwire] "
XLA = b"Compiled cluster using XLA"

NO_LINES = (
    "A script that sets TF_CPP_MIN_LOG_LEVEL to 1 or more itself silences every memory line: "
    "remove that line, or use os.environ.setdefault. Otherwise the program ran no TensorFlow op, "
    "or sent its stderr elsewhere."
)

# What bfc_allocator=3 prints about single buffers.
ALLOCATOR_LINE = rb"AllocateRaw |DeallocateRaw |New Peak memory usage of |Allocated memory at "
# The lines that announce a failed allocation, and the rest of a dump. Digits must match as \d, as they may be masked.
DUMP_LINE = b"|".join(
    [
        # The BFC allocator, and the errors that follow its dump.
        rb"Allocator \(|Ran out of memory trying|OOM when allocating|(?:InUse|Chunk|Free ?) at |Next region of",
        rb"Chunks of size \d|Sum Total of|\] Stats: |Limit: |InUse: |memory_limit_: |Allocator memory summary",
        rb"Current usage from|B from |[*x_]{100}|<allocator contains no memory>|The caller indicates",
        # XLA, and its lists of buffers.
        rb"Out of memory (?:while trying|allocating \d)|Failed to allocate request for \d|total allocation: +\d",
        rb"an out of memory in memory space|required for HLO temporaries|Attempting to (?:allocate|reserve) \d",
        rb"Peak buffers:|Largest program allocations in|[sS]ize: \d[\d.]*[KMGTB]|Operator: op_",
        rb"hape: \(?(?:[a-z]+\d|pred)\w*\[",
        # The driver, and the allocator that leaves the pooling to it.
        rb"failed to alloc(?:ate)? \d|Free memory/Total memory",
    ]
)

# What a launcher puts in front of each line to name the process, perhaps in colour.
PROCESS = re.compile(
    rb"""(?:\xef\xbb\xbf|\x1b\[[\d;]{0,20}m|[ >]){0,12}+
    (?P<process>
        \[[^\]\s]{1,100}\](?=<std)                              # Open MPI
      | \[(?:rank\ ?|default|worker[-_ ]?|)\d{1,6}\]            # MPICH, torchrun
      | \[pod/[^\]\s]{1,200}\]                                  # kubectl --prefix
      | \([\w.]{0,100}\ ?pid=\d{1,10}[^()]{0,40}\)              # Ray
      | [a-z][\w.-]{0,100}+(?=\ +\|(?:\x1b\[0m)?\ )             # Docker Compose
      | \d{1,6}(?=:\ )                                          # srun --label
    )(?:<std\w{3}>|\x1b\[0m|[ |:])*+""",
    re.VERBOSE,
)
