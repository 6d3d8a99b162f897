"""The wordings in which TensorFlow, XLA and the GPU drivers tell of a failed allocation."""

import math
import re

from tfwire.memory.dump import Figure, Size
from tfwire.protos.dtypes import BY_NAME

_UNITS = "KMGTP"
_C_TYPES = {"float": "float32", "double": "float64", "half": "float16"}
LARGEST_SIZE = 10**18

# A TPU's runtime writes 8.00G for 8.00GiB.
_SIZE = r"(?:\d{1,4}(?:\.\d{1,3})?[KMGT](?:iB|\b)|\d{1,18}B?(?!\.?\d))"
# A name ends before the quote or the escape of a JSON or CSV export.
_NAME = r"[^\s\"\\,]{1,2000}+"

# The first line of the BFC allocator's dump, which is also the whole of its warning.
HEAD = re.compile(
    rf"(?:Allocator \((?P<allocator>[^()]{{1,200}})\) r|R)an out of memory trying to allocate (?P<size>{_SIZE})"
    rf"(?: \(rounded to (?P<rounded>\d{{1,18}})\))?(?: from the \w{{1,9}} end )?(?:requested by op (?P<op>{_NAME}))?"
)
# The first line of the allocator that TF_GPU_ALLOCATOR=cuda_malloc_async chooses.
ASYNC_HEAD = re.compile(r"(?:(?P<allocator>\b\w{1,200}) )?cuMemAllocAsync failed to allocate (?P<size>\d{1,18})")
DRIVER = re.compile(
    r"failed to alloc(?:ate)? (?:\S{1,20} \()?(?P<size>\d{1,18}) bytes\)? (?:from device|on host|unified memory)"
)
CHUNK = re.compile(
    r"(?P<state>InUse|Chunk|Free) +at (?:0x)?(?P<address>[\da-fA-F]{1,16}) (?:next \d{1,20} )?"
    rf"of size (?P<size>\d{{1,18}})\b(?: by op (?P<op>{_NAME}))?"
)
REGION = re.compile(r"Next region of size (\d{1,18})")
COUNT = re.compile(r"\b(?P<count>\d{1,9}) Chunks of size (?P<size>\d{1,18}) totalling")
MAP = re.compile(r"[*x_]{100}|<allocator contains no memory>")
FIGURE_WORDS: dict[str, Figure] = {
    "Limit": "limit",
    "memory_limit_": "limit",
    "pool limit": "limit",
    "InUse": "in_use",
    "Sum Total of in-use chunks": "in_use",
    "MaxInUse": "peak",
    "total_region_allocated_bytes_": "pool",
    "Total bytes in pool": "pool",
    "pool size": "pool",
    "largest free chunk": "hole",
    "Free memory/Total memory": "device_free",
}
FIGURE = re.compile(rf"\b({'|'.join(FIGURE_WORDS)})(?::| usable by \w{{1,9}} end)? ++({_SIZE})")

TENSOR_ERROR = re.compile(
    r"OOM when allocating tensor (?:with|of) shape ?\[(?P<shape>[\d,]{0,5000})\](?: and type (?P<type>\w{1,30}))?"
    r"(?: on \S{1,300} by allocator (?P<allocator>[\w:/.-]{1,200}))?"
)
# A group that has the name of a `Figure` gives that figure.
XLA_ERRORS = [
    re.compile(pattern)
    for pattern in (
        rf"Out of memory (?:while trying to allocate|allocating) (?P<size>{_SIZE})",
        r"Failed to allocate request for \S{1,20} \((?P<size>\d{1,18})B\)",
        rf"Attempting to (?:allocate|reserve) (?P<size>{_SIZE})(?: at the \w{{1,9}} of memory)?\."
        rf"(?: That was not possible\. There are (?P<free>{_SIZE}) free)?",
        r"an out of memory in memory space (?P<allocator>\w{1,20})"
        rf"(?:\.\W{{1,3}}Used (?P<needed>{_SIZE}) of (?P<limit>{_SIZE}))?",
        rf"required for HLO temporaries \((?P<needed>{_SIZE})\) exceeds available (?P<allocator>\w{{1,20}}) "
        rf"\((?P<limit>{_SIZE})\)",
    )
]
XLA_TOTAL = re.compile(rf"total allocation: ++({_SIZE})")
XLA_LIST = re.compile(r"Peak buffers:|Largest program allocations in (?P<allocator>\w{1,20})")
XLA_SIZE = re.compile(rf"(?<!\| )\b(?:(?P<unpadded>Unpadded s)|S)ize: (?P<size>{_SIZE})")
XLA_OP = re.compile(r'Operator: .{0,200}?op_name=\\?"(?P<op>[^"\\\[;\n]{1,2000})')
XLA_SOURCE = re.compile(r'source_file=\\?"(?P<file>[^"]{1,1000}?)\\?" source_line=(?P<line>\d{1,9})')
XLA_SHAPE = re.compile(r"(?:Shape|Subshape): \(?(?P<type>\w{1,20})\[(?P<shape>[\d,]{0,5000})\]")
_XLA_TYPES = {"f": "float", "bf": "bfloat", "s": "int", "u": "uint", "c": "complex", "pred": "bool"}
# From Session's report_tensor_allocations_upon_oom.
SESSION_TENSOR = re.compile(rf"(?<![\d.])(?P<size>{_SIZE}) from (?P<op>{_NAME})")


def size_of(text: str) -> Size:
    number = text.rstrip("iB" + _UNITS)
    unit = text[len(number) :].rstrip("iB")
    if not unit:
        return Size(int(number))
    scale, decimals = 1024 ** (_UNITS.index(unit) + 1), len(number.partition(".")[2])
    return Size(round(float(number) * scale), math.ceil(scale / 2 / 10**decimals))


def failed_tensor(error: re.Match[str]) -> tuple[str, Size | None]:
    """The type and shape in a match of `TENSOR_ERROR`, and the size that they come to."""
    dtype = BY_NAME.get(_C_TYPES.get(error["type"], error["type"]))
    size = math.prod(int(length[:19] or 1) for length in error["shape"].split(",")) * (dtype.itemsize if dtype else 0)
    name = f"{dtype.name if dtype else error['type'] or ''}[{error['shape']}]"
    return name, Size(size) if 0 < size < LARGEST_SIZE else None


def xla_tensor(shape: re.Match[str]) -> str:
    """A match of `XLA_SHAPE` as other tensors are written, such as float32[8,128] for f32[8,128]."""
    letters = shape["type"].rstrip("0123456789")
    return f"{_XLA_TYPES.get(letters, letters)}{shape['type'][len(letters) :]}[{shape['shape']}]"
