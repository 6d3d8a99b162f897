"""The bytes that mark a format. They stand apart from its reader, so that telling files apart loads no NumPy."""

GZIP_MAGIC = b"\x1f\x8b"
# At the end of a sorted table.
TABLE_MAGIC = bytes.fromhex("57fb808b247547db")
