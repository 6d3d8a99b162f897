"""The kinds of summary. Each value is of exactly one, whichever encoding it has."""

from enum import IntEnum

from tfwire.errors import UsageError
from tfwire.events import plugins


class Kind(IntEnum):
    SCALARS = 0
    HISTOGRAMS = 1
    IMAGES = 2
    AUDIO = 3
    TEXT = 4
    PR_CURVES = 5
    HPARAMS = 6
    # All else: other plugins, no plugin, or a tensor that lacks its plugin's layout.
    TENSORS = 7

    def __str__(self) -> str:
        return self.name.lower()

    @classmethod
    def named(cls, name: str) -> Kind:
        if name.upper() not in cls.__members__:
            raise UsageError(f"unknown kind {name!r}; choose from {', '.join(map(str, cls))}")
        return cls[name.upper()]


KIND_OF_PLUGIN = {
    plugins.SCALARS: Kind.SCALARS,
    plugins.HISTOGRAMS: Kind.HISTOGRAMS,
    plugins.IMAGES: Kind.IMAGES,
    plugins.AUDIO: Kind.AUDIO,
    plugins.TEXT: Kind.TEXT,
    plugins.PR_CURVES: Kind.PR_CURVES,
    plugins.HPARAMS: Kind.HPARAMS,
}
# The encodings from before tensors, by their field in Summary.Value.
KIND_OF_FIELD = {
    "simple_value": Kind.SCALARS,
    "histo": Kind.HISTOGRAMS,
    "image": Kind.IMAGES,
    "audio": Kind.AUDIO,
    "obsolete_old_style_histogram": Kind.TENSORS,
}
