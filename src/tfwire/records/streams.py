"""Chunks of records from bytes that can only be read once and in order, such as those of a decompressor."""

from collections.abc import Iterable, Iterator

import numpy as np

from tfwire.errors import LimitError
from tfwire.files import Location
from tfwire.records.damage import CUT_OFF, DAMAGED, Damage, DamageLog
from tfwire.records.places import Chunk, Places
from tfwire.wire.framing import Records, frame_bytes
from tfwire.wire.headers import FOLLOW_FROM_BYTES
from tfwire.wire.records import HEADER_SIZE, LENGTH, MAX_PAYLOAD, OVERHEAD


def frame_stream(
    blocks: Iterable[bytes], location: Location, damage: DamageLog, file: int = 0, largest: int = MAX_PAYLOAD
) -> Iterator[Chunk[Records]]:
    """About one chunk for each block, so give blocks of a few MiB. Offsets count the bytes of the stream.

    `location` names the file in damage, and `file` is the number that the chunks give it. A record has to be held
    whole, so one of more than `largest` bytes is refused by its header.
    """
    # `held` has the `size` bytes from offset `base` on, which start with a record that needs `needed` bytes.
    held, size, base, needed = list[bytes](), 0, 0, HEADER_SIZE
    reached, large_records = 0, False
    for block in blocks:
        held.append(block)
        size += len(block)
        if size < needed:
            continue
        data = b"".join(held)
        records, (count,), (outcome,) = frame_bytes(data, large_records)
        for start, stop in outcome.intact:
            if base + start > reached:
                damage.add(Damage(str(location), reached, base + start, DAMAGED))
            reached = base + stop
        if count:
            large_records = size / count >= FOLLOW_FROM_BYTES
            pieces = Places(np.array([file]), np.array([base]), np.array([size]))
            yield Chunk(pieces, [location], np.array([count]), records)
        if outcome.cut_from is None:
            # The last few bytes may be the start of a header.
            used, needed = max(reached - base, size - HEADER_SIZE + 1), HEADER_SIZE
        else:
            used, needed = outcome.cut_from, LENGTH.unpack_from(data, outcome.cut_from)[0] + OVERHEAD
            if needed - OVERHEAD > largest:
                raise LimitError(
                    f"{location}: a record of {needed - OVERHEAD:,} bytes is past the limit of {largest:,}"
                )
        held, size, base = [data[used:]], size - used, base + used
    if (end := base + size) > reached:
        cut_off = needed > HEADER_SIZE or end - reached < HEADER_SIZE
        damage.add(Damage(str(location), reached, end, CUT_OFF if cut_off else DAMAGED))
