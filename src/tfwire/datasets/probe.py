"""What the first bytes of a file say about it. This module loads no heavy library."""

import re
import zlib
from typing import Literal, NamedTuple

from tfwire.files import Location
from tfwire.wire.crc import masked_crc32c
from tfwire.wire.magic import GZIP_MAGIC
from tfwire.wire.records import CHECKSUM, HEADER_SIZE, LENGTH

type Compression = Literal["gzip", "zlib"]
# zlib's `wbits` for each kind of stream.
WINDOW_BITS = {"gzip": 31, "zlib": 15}
_HEAD_BYTES = 4096
# An Event starts with the key of its time, step or file version. No Example has these keys.
_EVENT_STARTS = (b"\x09", b"\x10", b"\x1a")


_MEDIA = re.compile(
    rb"(?P<jpg>\xff\xd8\xff)|(?P<png>\x89PNG)|(?P<gif>GIF8[79]a)|RIFF....(?:(?P<webp>WEBP)|(?P<wav>WAVE))"
    rb"|(?P<flac>fLaC)|(?P<ogg>OggS)|(?P<mp3>ID3)|....(?P<mp4>ftyp)|(?P<npy>\x93NUMPY)|(?P<tif>II\*\x00|MM\x00\*)",
    re.DOTALL,
)


class Probe(NamedTuple):
    compression: Compression | None
    # Whether the content starts with the header of a record, and whether that record starts as an Event does.
    records: bool
    events: bool


def _starts_record(head: bytes) -> bool:
    return len(head) >= HEADER_SIZE and CHECKSUM.unpack_from(head, LENGTH.size)[0] == masked_crc32c(head[: LENGTH.size])


def _decompressed(head: bytes) -> tuple[Compression | None, bytes]:
    compression: Compression = "gzip" if head.startswith(GZIP_MAGIC) else "zlib"
    stream = zlib.decompressobj(WINDOW_BITS[compression])
    try:
        content = stream.decompress(head, HEADER_SIZE + 1)
    except zlib.error:
        content = b""
    # A damaged plain file may start as ZLIB does by chance, so that takes more evidence than GZIP's magic number.
    return (compression, content) if compression == "gzip" or stream.eof or _starts_record(content) else (None, head)


def media_suffix(data: bytes | memoryview) -> str | None:
    """The suffix of a file that starts with these bytes, for the formats that data sets often hold."""
    return match.lastgroup if (match := _MEDIA.match(data)) else None


def probe(location: Location) -> Probe:
    head = location.read(_HEAD_BYTES)
    compression, head = (None, head) if _starts_record(head) else _decompressed(head)
    records = _starts_record(head)
    has_payload = records and LENGTH.unpack_from(head)[0] > 0
    return Probe(compression, records, has_payload and head[HEADER_SIZE:].startswith(_EVENT_STARTS))
