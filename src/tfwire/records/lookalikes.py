"""Files that people mistake for files of records."""

from tfwire.files import Location
from tfwire.files.placeholders import placeholder
from tfwire.wire.magic import GZIP_MAGIC

_SIGNATURES = {
    GZIP_MAGIC: "is a gzip file; unpack it first",
    b"PK\x03\x04": "is a zip file; unpack it, or read it as zip://::ARCHIVE",
    b"\x00\x05\x16\x07": "is a macOS sidecar file",
}


def other_format(location: Location) -> str | None:
    """What a file with no records in it is instead, where its first bytes tell, as the rest of a sentence."""
    head = location.read(256)
    return next((name for signature, name in _SIGNATURES.items() if head.startswith(signature)), placeholder(head))
