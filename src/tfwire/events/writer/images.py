"""Images, grids and figures as PNG, and video as GIF."""

import io
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfwire.events.writer.arrays import to_reals
from tfwire.events.writer.values import tagged, to_float
from tfwire.protos import Summary

type Pixels = NDArray[np.uint8]
_GRID_COLUMNS = 8
# This level is two to three times as fast as zlib's default, and gives slightly larger files.
_PNG_LEVEL = 3
_BOX_COLOUR = "red"


def _to_bytes(array: NDArray[Any]) -> Pixels:
    """Floats and masks go from 0 to 1, and other integers from 0 to 255."""
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind != "f" and array.max() > 1:
        return array.clip(np.uint8(0), np.uint8(255)).astype(np.uint8)
    with np.errstate(over="ignore"):
        scaled: NDArray[np.float32] = np.multiply(array, 255, dtype=np.float32)
    # `fmax` also turns NaN into black.
    np.fmax(scaled, 0, out=scaled)
    np.minimum(scaled, 255, out=scaled)
    return scaled.astype(np.uint8)


def to_pixels(tensor: Any, dataformats: str, axes: str = "NHWC") -> Pixels:
    """The image as bytes in the order of `axes`. The input may lack the axes N and C. Grey becomes RGB."""
    array, given = to_reals(tensor), str(dataformats).upper()
    if len(set(given)) != len(given) or not set(axes) - set("NC") <= set(given) <= set(axes):
        raise ValueError(f"dataformats must order the axes {axes}, of which N and C are optional; got {dataformats!r}")
    if array.ndim != len(given) or not array.size:
        raise ValueError(f"an array of shape {list(array.shape)} holds no image in the format {given}")
    missing = [axis for axis in axes if axis not in given]
    order = [*given, *missing]
    array = array.reshape(array.shape + (1,) * len(missing)).transpose([order.index(axis) for axis in axes])
    channels = np.size(array, -1)
    if channels > 4:
        raise ValueError(f"an image has 1 to 4 channels, but in the format {given} this one has {channels}")
    pixels = _to_bytes(array)
    return np.broadcast_to(pixels, (*pixels.shape[:-1], 3)) if channels == 1 else pixels


def grid(images: Pixels, rows: int, columns: int) -> Image.Image:
    """A batch side by side, row after row. Spare cells are black."""
    _, height, width, channels = images.shape
    canvas = np.zeros((rows, height, columns, width, channels), np.uint8)
    for row in range(rows):
        cells = images[row * columns : (row + 1) * columns].swapaxes(0, 1)
        # A copy whose innermost loop runs over three channels is several times slower.
        for channel in range(channels):
            canvas[row, :, : cells.shape[1], :, channel] = cells[..., channel]
    return Image.fromarray(canvas.reshape(rows * height, columns * width, channels))


def _sheet(tensor: Any, dataformats: str) -> Image.Image:
    images = to_pixels(tensor, dataformats)
    return grid(images, math.ceil(len(images) / _GRID_COLUMNS), min(len(images), _GRID_COLUMNS))


def encode_png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=_PNG_LEVEL)
    return file.getvalue()


def _value(tag: str, image: Image.Image, encoded: bytes) -> Summary.Value:
    channels = len(image.getbands())
    message = Summary.Image(height=image.height, width=image.width, colorspace=channels, encoded_image_string=encoded)
    return tagged(tag, image=message)


def image_value(tag: str, tensor: Any, dataformats: str) -> Summary.Value:
    image = _sheet(tensor, dataformats)
    return _value(tag, image, encode_png(image))


def boxes_value(
    tag: str, tensor: Any, boxes: Any, rescale: float, dataformats: str, labels: str | Sequence[str] | None
) -> Summary.Value:
    from PIL import ImageDraw

    image, corners = _sheet(tensor, dataformats), to_reals(boxes)
    # Detectors put scores and classes in further columns.
    corners = np.atleast_1d(corners)[..., :4]
    if corners.size and (corners.ndim > 2 or corners.shape[-1:] != (4,) or not np.isfinite(corners).all()):
        raise ValueError("boxes must be finite rows of xmin, ymin, xmax, ymax, with shape [count, 4]")
    # Pillow's drawing time grows with the length of a line, also where that is far outside the image.
    corners = corners.reshape(-1, 4).astype(np.float64).clip(-(reach := 2 * max(image.size) + 1000), reach)
    names = [""] * len(corners) if labels is None else [labels] if isinstance(labels, str) else list(map(str, labels))
    if len(names) != len(corners):
        raise ValueError(f"there are {len(names)} labels for {len(corners)} boxes")
    draw = ImageDraw.Draw(image)
    for (left, top, right, bottom), name in zip(corners.tolist(), names, strict=True):
        draw.line([(left, top), (left, bottom), (right, bottom), (right, top), (left, top)], _BOX_COLOUR, width=2)
        if name:
            start, above, end, below = draw.textbbox((0, 0), name)
            margin = math.ceil((below - above) / 20)
            upper = bottom - (below - above) - 2 * margin
            draw.rectangle((left, upper, left + end - start, bottom), _BOX_COLOUR)
            draw.text((left + margin, upper + margin), name, "black")
    image = image.resize((int(image.width * rescale), int(image.height * rescale)), Image.Resampling.LANCZOS)
    return _value(tag, image, encode_png(image))


def _render(figure: Any) -> Pixels:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    # A new canvas replaces the figure's own, which the user still needs to show the figure.
    original = figure.canvas
    try:
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        return np.asarray(canvas.buffer_rgba())[..., :3]
    finally:
        figure.set_canvas(original)


def figure_value(tag: str, figure: Any, close: bool) -> Summary.Value:
    figures = figure if isinstance(figure, list | tuple) else [figure]
    if not figures or not all(hasattr(item, "set_canvas") for item in figures):
        raise TypeError("expected a matplotlib figure or a list of them")
    rendered = [_render(item) for item in figures]
    height, width = (max(pixels.shape[axis] for pixels in rendered) for axis in (0, 1))
    batch = np.full((len(rendered), height, width, 3), 255, np.uint8)
    for cell, pixels in zip(batch, rendered, strict=True):
        cell[: pixels.shape[0], : pixels.shape[1]] = pixels
    # Only pyplot keeps figures open.
    if close and (pyplot := sys.modules.get("matplotlib.pyplot")):
        for item in figures:
            pyplot.close(item)
    return image_value(tag, batch, "NHWC")


def _with_palette(frame: Image.Image) -> Image.Image:
    """Reduce a frame to GIF's 256 colours. Median cut keeps that many exactly, but is very slow on more."""
    exact = frame.getcolors(256) is not None
    return frame.quantize(method=Image.Quantize.MEDIANCUT if exact else Image.Quantize.FASTOCTREE)


def video_value(tag: str, tensor: Any, fps: Any) -> Summary.Value:
    rate = to_float(fps)
    if not rate >= 0.01:
        raise ValueError(f"fps must be at least 0.01, not {rate:g}")
    moments = to_pixels(tensor, "NTCHW", "TNHWC")
    # As in torch, rows and columns are powers of two.
    count = moments.shape[1]
    rows = 2 ** ((count.bit_length() - 1) // 2)
    columns = 2 ** (count - 1).bit_length() // rows
    first = grid(moments[0], rows, columns).convert("RGB")
    rest = (_with_palette(grid(clips, rows, columns).convert("RGB")) for clips in moments[1:])
    # GIF counts hundredths of a second, and browsers slow down anything below two.
    milliseconds = 10 * max(round(100 / rate), 2)
    file = io.BytesIO()
    _with_palette(first).save(
        file, "GIF", save_all=True, append_images=rest, duration=milliseconds, loop=0, optimize=False
    )
    return _value(tag, first, file.getvalue())
