"""Sound as a mono, 16-bit WAV file."""

import io
import wave
from typing import Any

import numpy as np

from tfwire.events.plugins import WAV_CONTENT_TYPE
from tfwire.events.writer.arrays import to_reals
from tfwire.events.writer.values import tagged, to_float, warn
from tfwire.protos import Summary

_FULL_SCALE = 2.0**15 - 1


def audio_value(tag: str, sound: Any, sample_rate: Any) -> Summary.Value:
    samples, rate = np.atleast_1d(to_reals(sound).squeeze()), to_float(sample_rate)
    if samples.ndim != 1:
        raise ValueError(f"expected one channel, of shape [frames] or [1, frames], not {list(samples.shape)}")
    if not 1 <= rate < 2**30:
        raise ValueError(f"{rate:g} is no sample rate")
    if samples.dtype != np.int16:
        if not (samples.min(initial=0) >= -1 and samples.max(initial=0) <= 1):
            warn(tag, "samples outside [-1, 1] are clipped, and NaN becomes silence")
            samples = np.nan_to_num(samples).clip(-1, 1)
        samples = (samples * _FULL_SCALE).astype(np.int16)
    file = io.BytesIO()
    with wave.open(file, "wb") as encoder:
        encoder.setparams((1, samples.itemsize, round(rate), len(samples), "NONE", ""))
        encoder.writeframes(samples.tobytes())
    audio = Summary.Audio(
        sample_rate=rate,
        num_channels=1,
        length_frames=len(samples),
        encoded_audio_string=file.getvalue(),
        content_type=WAV_CONTENT_TYPE,
    )
    return tagged(tag, audio=audio)
