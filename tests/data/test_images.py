from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pcann_tf.data import images

GREY = np.full((4, 6), 100, np.uint8)


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("grey.png", Image.fromarray(GREY), 100),
        ("palette.gif", Image.fromarray(GREY).convert("P"), 100),
        ("deep.png", Image.fromarray(GREY.astype(np.uint16) * 257), 100),
        ("deep.tiff", Image.fromarray(GREY.astype(np.uint16) * 257), 100),
        ("ink.jpg", Image.fromarray(GREY).convert("CMYK"), 100),
        ("plain.bmp", Image.fromarray(GREY).convert("RGB"), 100),
        ("bits.png", Image.new("1", (6, 4), 1), 255),
        ("clear.png", Image.new("RGBA", (6, 4), (9, 9, 9, 0)), 255),
        ("half.png", Image.new("LA", (6, 4), (0, 128)), 127),
    ],
)
def test_modes(name, image, expected):
    image.save(name)
    np.testing.assert_array_equal(images.read_image(Path(name), 2, 3), np.full((2, 3, 3), expected))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_pixels_of_unknown_range_are_refused(dtype):
    Image.fromarray(GREY.astype(dtype)).save("scan.tiff")
    assert "no fixed range" in images.try_read_images([Path("scan.tiff")], (2, 2))[1][0]


@pytest.mark.parametrize("name", ["turned.png", "turned.tiff"])
def test_exif_orientation_is_applied(name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.array([[10, 200]], np.uint8)).save(name, exif=exif)
    assert images.read_image(name, 2, 1)[..., 0].tolist() == [[10], [200]]
    assert images.default_size([name]) == (2, 1)


def test_large_photos_get_a_small_default_size():
    Image.new("RGB", (1600, 1200)).save("photo.jpg")
    assert images.default_size([Path("photo.jpg")]) == (48, 64)


def test_an_image_past_the_pixel_limit_is_refused(monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 23)
    Image.fromarray(GREY).save("big.png")
    assert images.try_read_images([Path("big.png")], (2, 2))[1] == {
        0: "big.png (6x4 is over 23 pixels)"
    }


def test_finding_skips_clutter_and_follows_links_once(tmp_path):
    for name in ("b.JPG", "in side/a.png", "._b.JPG", "Thumbs.db", "notes.txt", ".hidden/c.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "in side" / "loop").symlink_to(tmp_path)
    assert images.find_images(Path()) == ["./b.JPG", "./in side/a.png"]
