"""The keys of the fields of an Example. They are spelled out, so that columns need no protobuf runtime.

An Example is a SequenceExample that has only a context:

    CONTEXT { ENTRY { NAME, CONTENT { KIND { VALUES } } } ... }
    FEATURE_LISTS { ENTRY { NAME, CONTENT { STEP { KIND { VALUES } } ... } } ... }
"""

from typing import Literal

from tfwire.wire.scan import I32, LEN, VARINT, key

type Kind = Literal["bytes", "float", "int64"]
CONTEXT, FEATURE_LISTS = key(1, LEN), key(2, LEN)
ENTRY = NAME = STEP = VALUES = key(1, LEN)
CONTENT = key(2, LEN)
KIND_KEYS: dict[Kind, int] = {"bytes": key(1, LEN), "float": key(2, LEN), "int64": key(3, LEN)}
# The key of one value, where numbers are not packed.
UNPACKED_KEYS: dict[Kind, int] = {"bytes": VALUES, "float": key(1, I32), "int64": key(1, VARINT)}
