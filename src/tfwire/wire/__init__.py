"""Byte formats, with no paths: checksums, record framing, column-wise protobuf, sorted tables and ordered keys."""
