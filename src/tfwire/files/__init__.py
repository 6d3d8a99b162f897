"""Local and remote files behind one interface, and output that appears only when it is whole."""

from tfwire.files.location import Buffer, Entry, Location, PathArg, Reader, StorageOptions, Unreadable
from tfwire.files.output import (
    growing_file,
    output_file,
    output_folder,
    refuse_existing,
    refuse_nesting,
    refuse_overlap,
)
from tfwire.files.paths import locate, locate_all

__all__ = [
    "Buffer",
    "Entry",
    "Location",
    "PathArg",
    "Reader",
    "StorageOptions",
    "Unreadable",
    "growing_file",
    "locate",
    "locate_all",
    "output_file",
    "output_folder",
    "refuse_existing",
    "refuse_nesting",
    "refuse_overlap",
]
