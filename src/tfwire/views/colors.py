"""The colours of runs, which are the same in the terminal, on the page and in a notebook."""

import colorsys

# Middle tones, which read on both light and dark. The last is grey.
PALETTE = ("#3b82f6", "#f08a1c", "#1fab7a", "#e5484d", "#9b6cf0", "#14b1cf", "#e85fb0", "#9aab1e", "#a9744f", "#7c8ba1")
_GOLDEN_TURN = 0.381966
_CUBE_LEVELS = (0, 95, 135, 175, 215, 255)


def color(index: int) -> str:
    """As #rrggbb. Past the first ten, each hue falls in the widest gap between those before it."""
    if index < len(PALETTE):
        return PALETTE[index]
    hue = index * _GOLDEN_TURN % 1
    # Yellow looks far lighter than blue of the same lightness.
    brightness = colorsys.rgb_to_yiq(*colorsys.hls_to_rgb(hue, 0.5, 1))[0]
    channels = colorsys.hls_to_rgb(hue, (0.66, 0.73, 0.8)[index % 3] - 0.4 * brightness, 0.64)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def terminal_color(index: int) -> int:
    """The nearest of a terminal's 256."""
    red, green, blue = (
        min(range(6), key=lambda level: abs(_CUBE_LEVELS[level] - channel))
        for channel in bytes.fromhex(color(index)[1:])
    )
    return 16 + 36 * red + 6 * green + blue
