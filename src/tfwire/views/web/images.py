"""Logged images as data URLs of a bounded size."""

from __future__ import annotations

import base64
import io

# Decoding takes four bytes for each.
MAX_PIXELS = 64_000_000
_LONGEST_SIDE, _SHORTEST_SIDE = 1280, 24


def data_url(content_type: str, data: bytes) -> str:
    return f"data:{content_type};base64,{base64.b64encode(data).decode()}"


def _smaller(data: bytes, room: int) -> str | None:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "BMP")) as original:
            if original.width * original.height > MAX_PIXELS:
                return None
            image = original.convert("RGBA" if original.has_transparency_data else "RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    # A photograph takes about a fifth of a byte for each pixel.
    scale = min(1, (5 * room / (image.width * image.height)) ** 0.5)
    side = min(_LONGEST_SIDE, max(image.size) * scale)
    while True:
        image.thumbnail((max(side, _SHORTEST_SIDE),) * 2)
        image.save(encoded := io.BytesIO(), "WEBP", quality=80, method=0)
        if encoded.tell() <= room or side <= _SHORTEST_SIDE:
            return data_url("image/webp", encoded.getvalue())
        side = max(image.size) * 0.9 * (room / encoded.tell()) ** 0.5


def fitted_image(content_type: str, data: bytes, room: int) -> tuple[str | None, bool]:
    """An image in at most `room` bytes, or None if it is not one; and whether it had to be made smaller."""
    if not content_type.startswith("image/"):
        return None, False
    return (data_url(content_type, data), False) if len(data) <= room else (_smaller(data, room), True)
