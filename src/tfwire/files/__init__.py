"""Local and remote files behind one interface, and output that appears only when it is whole."""

from tfwire.files.location import Buffer, Entry, Location, PathArg, Reader, StorageOptions, locate
from tfwire.files.output import output_file, output_folder, refuse_existing, refuse_overlap

__all__ = [
    "Buffer",
    "Entry",
    "Location",
    "PathArg",
    "Reader",
    "StorageOptions",
    "locate",
    "output_file",
    "output_folder",
    "refuse_existing",
    "refuse_overlap",
]
