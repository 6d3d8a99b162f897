"""Scaling down the logged images that are too large for a report."""

import io

# Decoding takes four bytes for each pixel.
MAX_PIXELS = 64_000_000
_LONGEST_SIDE, _SHORTEST_SIDE = 1280, 24


def fitted_image(data: bytes, room: int) -> tuple[str, bytes] | None:
    """The content type and bytes of a smaller copy that takes about `room` at most, or None if this is no image."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "BMP")) as original:
            if original.width * original.height > MAX_PIXELS:
                return None
            image = original.convert("RGBA" if original.has_transparency_data else "RGB")
    except OSError, SyntaxError, ValueError, Image.DecompressionBombError:
        return None
    # A photograph takes about a fifth of a byte for each pixel.
    scale = min(1, (5 * room / (image.width * image.height)) ** 0.5)
    side = min(_LONGEST_SIDE, max(image.size) * scale)
    while True:
        image.thumbnail((max(side, _SHORTEST_SIDE),) * 2)
        image.save(encoded := io.BytesIO(), "WEBP", quality=80, method=0)
        if encoded.tell() <= room or side <= _SHORTEST_SIDE:
            return "image/webp", encoded.getvalue()
        side = max(image.size) * 0.9 * (room / encoded.tell()) ** 0.5
