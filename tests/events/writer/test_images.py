import io

import numpy as np
import pytest
from PIL import Image, ImageSequence

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)


@pytest.fixture
def image(logged):
    def last():
        message = logged()[-1].image
        decoded = Image.open(io.BytesIO(message.encoded_image_string))
        assert decoded.size == (message.width, message.height)
        return decoded

    return last


@pytest.mark.parametrize("dataformats", ["HWC", "CHW", "cwh", "WHC"])
def test_axes(writer, image, dataformats):
    writer.add_image("i", np.einsum(f"hwc->{dataformats.lower()}", PIXELS), dataformats=dataformats)
    assert np.array_equal(image(), PIXELS)


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([0.5, -1, 2, np.nan, np.inf, 1e300], [127, 0, 255, 0, 255, 255]),
        ([True, False], [255, 0]),
        ([1, 0], [255, 0]),
        (np.array([1, 0], np.uint8), [1, 0]),
        ([1, 100, 300, -5], [1, 100, 255, 0]),
        (np.array([100, -5], np.int8), [100, 0]),
    ],
)
def test_ranges(writer, image, row, expected):
    writer.add_image("i", [row], dataformats="HW")
    assert np.asarray(image())[0].T.tolist() == [expected] * 3


def test_a_grid_is_eight_wide(writer, image):
    writer.add_images("i", np.arange(1, 11, dtype=np.uint8).reshape(10, 1, 1), dataformats="NHW")
    assert np.asarray(image())[..., 0].tolist() == [[1, 2, 3, 4, 5, 6, 7, 8], [9, 10, 0, 0, 0, 0, 0, 0]]


def test_boxes_leave_the_input_alone_and_may_reach_far_outside(writer, image):
    source = np.zeros((20, 20, 4), np.uint8)
    writer.add_image_with_boxes("i", source, [[5, 5, 1e30, 1e30]], dataformats="HWC", labels=["cat"])
    assert (image().getpixel((19, 5)), image().getpixel((10, 10))) == ((255, 0, 0, 255), (0, 0, 0, 0))
    assert not source.any()


def test_no_boxes_and_a_rescale(writer, image):
    writer.add_image_with_boxes("i", PIXELS, [], rescale=2, dataformats="HWC")
    assert image().size == (14, 10)


@pytest.mark.parametrize("channels", [1, 3])
def test_video_keeps_up_to_256_colours_exactly(writer, image, channels):
    clips = np.random.default_rng(0).integers(0, 256, (3, 4, channels, 6, 8), np.uint8)
    writer.add_video("v", clips, fps=5)
    frames = [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(image())]
    expected = np.concatenate([*clips, np.zeros_like(clips[0])], axis=-1).transpose(0, 2, 3, 1)
    assert np.array_equal(frames, np.broadcast_to(expected, (4, 6, 32, 3)))
    assert (image().info["duration"], image().info["loop"]) == (200, 0)


def test_video_with_many_colours_is_close(writer, image):
    rows, columns = np.mgrid[:64, :64] * 4
    frame = np.stack([rows, columns, rows // 2]).astype(np.uint8)
    writer.add_video("v", frame[None, None])
    assert np.abs(np.asarray(image().convert("RGB"), int) - frame.transpose(1, 2, 0)).mean() < 6
