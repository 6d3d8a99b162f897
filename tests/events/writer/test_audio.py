import io
import wave

import numpy as np
import pytest

from tfwire import TfwireWarning


def samples(value):
    with wave.open(io.BytesIO(value.audio.encoded_audio_string)) as clip:
        assert (clip.getframerate(), clip.getnframes()) == (value.audio.sample_rate, value.audio.length_frames)
        return np.frombuffer(clip.readframes(100), np.int16).tolist()


@pytest.mark.parametrize(
    ("sound", "expected"),
    [([[0, 0.5, -1]], [0, 16383, -32767]), ([1], [32767]), ([], []), (np.array([5, -32768], np.int16), [5, -32768])],
)
def test_samples(writer, logged, sound, expected):
    writer.add_audio("sound", sound, sample_rate=8000)
    assert samples(logged()[0]) == expected


def test_clipping_warns(writer, logged):
    with pytest.warns(TfwireWarning, match="'sound': samples outside"):
        writer.add_audio("sound", [2, -np.inf, np.nan])
    assert samples(logged()[0]) == [32767, -32767, 0]
