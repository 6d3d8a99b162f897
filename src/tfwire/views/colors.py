"""The colours of runs, which are the same in every kind of picture."""

import colorsys

# Middle tones, which read on both light and dark. The first six are Okabe and Ito's, which stay distinct in the common
# kinds of colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#7c8ba1", "#999933", "#aa4499", "#a9744f")
COLORS_SAFE_FOR_ALL = 6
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
