"""The files of TensorBoard's projector, which reads no events."""

import math
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from google.protobuf import text_format
from numpy.typing import NDArray

from tfwire.errors import DamagedFileError
from tfwire.events.writer.arrays import to_reals
from tfwire.files import Location, output_file, system
from tfwire.protos.tensorboard import EmbeddingInfo, ProjectorConfig
from tfwire.protos.tensors import to_array

CONFIG_NAME = "projector_config.pbtxt"
_FOLDER_ESCAPES = str.maketrans({character: f"%{ord(character):02x}" for character in "%/\\\0"})
_CELL_ESCAPES = str.maketrans({"\t": "\\t", "\n": "\\n", "\r": "\\r"})
_NUMBERS_PER_WRITE = 2**16
# A store has no locks, so threads take turns here. A forked child needs a lock of its own, so the key is the process.
_thread_locks: dict[int, threading.RLock] = {}


def _vector_lines(matrix: NDArray[Any]) -> Iterator[bytes]:
    # Nine digits give back every float32.
    number = b"%d" if matrix.dtype.kind != "f" else b"%.9g" if matrix.itemsize == 4 else b"%a"
    line = b"\t".join([number] * matrix.shape[1]) + b"\n"
    rows = math.ceil(_NUMBERS_PER_WRITE / matrix.shape[1])
    for start in range(0, len(matrix), rows):
        block = matrix[start : start + rows]
        yield line * len(block) % tuple(block.ravel().tolist())


def _plain(items: Any) -> Any:
    return to_array(items).tolist() if hasattr(items, "__array__") else items


def _label_line(cells: Iterable[Any]) -> str:
    line = "\t".join([str(_plain(cell)).translate(_CELL_ESCAPES) for cell in cells])
    # The projector skips a blank line, which would move every later label to the wrong point.
    return line + "\n" if line.strip() else f'""{line}\n'


def _labels(metadata: Any, header: Sequence[str] | None, count: int) -> bytes:
    labels = list(_plain(metadata))
    if len(labels) != count:
        raise ValueError(f"there are {len(labels)} labels for {count} points")
    rows: list[Sequence[Any]]
    if header is None:
        rows = [[label] for label in labels]
    else:
        rows = [[row] if isinstance(row, str) else row for row in labels]
        if wrong := {len(row) for row in rows} - {len(header)}:
            raise ValueError(f"metadata_header names {len(header)} columns, but a row has {min(wrong)}")
        # The projector takes the first line for a header only if it holds a tab.
        rows = [header, *rows] if len(header) > 1 else rows
    return "".join(map(_label_line, rows)).encode(errors="backslashreplace")


def _sprite(images: Any, count: int) -> tuple[bytes, tuple[int, int]]:
    from tfwire.events.writer.images import encode_png, grid, to_pixels

    pixels = to_pixels(images, "NCHW")
    if len(pixels) != count:
        raise ValueError(f"there are {len(pixels)} images for {count} points")
    side = math.ceil(math.sqrt(count))
    return encode_png(grid(pixels, side, side)), (pixels.shape[2], pixels.shape[1])


def _to_text(message: EmbeddingInfo | ProjectorConfig) -> bytes:
    return text_format.MessageToString(message, as_utf8=True).encode()


def _register(folder: Location, info: EmbeddingInfo) -> None:
    """Add to the embeddings that the folder lists, which may come from before a restart or from other writers."""
    location = folder / CONFIG_NAME
    with _thread_locks.setdefault(os.getpid(), threading.RLock()), location.lock():
        listed = location.read() if location.find() else b""
        # A new entry can be appended as text. Parsing is slow, and needed only to take out an entry of the same name.
        if _to_text(EmbeddingInfo(tensor_name=info.tensor_name)) in listed:
            try:
                config = text_format.Parse(listed, ProjectorConfig())
            except (text_format.ParseError, UnicodeError) as error:
                raise DamagedFileError(f"{location}: {error}") from error
            others = [other for other in config.embeddings if other.tensor_name != info.tensor_name]
            del config.embeddings[:]
            config.embeddings.extend(others)
            listed = _to_text(config)
        with output_file(location, overwrite=True) as file:
            file.write(listed.rstrip() + b"\n" if listed else b"")
            file.write(_to_text(ProjectorConfig(embeddings=[info])))


def write_embedding(
    folder: Location, tag: str, step: int, vectors: Any, metadata: Any, header: Sequence[str] | None, images: Any
) -> None:
    matrix = to_reals(vectors)
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(f"expected a matrix with one row per point, not shape {list(matrix.shape)}")
    tag = tag.decode() if isinstance(tag, bytes) else str(tag)
    name = tag.translate(_FOLDER_ESCAPES)
    place = f"{step:05d}/{system.percent_escaped(name) if name.strip('.') else name.replace('.', '%2e') or '%'}"
    info = EmbeddingInfo(tensor_name=f"{tag}:{step:05d}", tensor_path=f"{place}/tensors.tsv")
    files: dict[str, Iterable[bytes]] = {info.tensor_path: _vector_lines(matrix)}
    if metadata is not None:
        info.metadata_path = f"{place}/metadata.tsv"
        files[info.metadata_path] = [_labels(metadata, header, len(matrix))]
    if images is not None:
        sprite, size = _sprite(images, len(matrix))
        info.sprite.image_path = f"{place}/sprite.png"
        info.sprite.single_image_dim.extend(size)
        files[info.sprite.image_path] = [sprite]
    for path, pieces in files.items():
        with output_file(folder / path, overwrite=True) as file:
            for piece in pieces:
                file.write(piece)
    # This comes last, so that TensorBoard never hears of a file that is not whole.
    _register(folder, info)
