import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from pcann_tf.data.handedness import can_mirror
from pcann_tf.data.loading import load
from pcann_tf.settings import Settings


def draw_characters(root, characters, either_way=""):
    """Coloured characters on coloured ground, under class names that give nothing away."""
    rng = np.random.default_rng(0)
    for number, character in enumerate(characters):
        (root / f"class{number}").mkdir()
        for index in range(40):
            dark, light = tuple(rng.integers(90, size=3)), tuple(rng.integers(160, 256, size=3))
            ink, ground = (dark, light) if index % 3 else (light, dark)
            image = Image.new("RGB", (32, 32), ground)
            font = ImageFont.load_default(rng.integers(18, 28))
            ImageDraw.Draw(image).text(tuple(rng.integers(13, 20, 2)), character, ink, font, "mm")
            if character in either_way and rng.random() < 0.5:
                image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            image.save(root / f"class{number}" / f"{index}.png")
    return load(Settings(data=str(root)))


@pytest.mark.parametrize("characters", ["bd", "25", "ABCDEFGH", "0123456789"])
def test_characters_are_not_mirrored(tmp_path, characters):
    assert not can_mirror(draw_characters(tmp_path, characters))


def test_shapes_that_face_either_way_are_mirrored(tmp_path):
    assert can_mirror(draw_characters(tmp_path, "ABCDEFGH", either_way="ABCDEFGH"))


def test_one_mirror_pair_among_symmetric_classes_is_enough(tmp_path):
    others = "ACEFGHIJKLMOPRTUVWXY=+.-_|"
    assert not can_mirror(draw_characters(tmp_path, others + "<>", either_way=others))


def test_digits_are_not_mirrored():
    assert not can_mirror(load(Settings()))


@pytest.mark.parametrize(
    ("folder", "expected"), [("pacs/photo", True), ("omniglot/images_background/Greek", False)]
)
def test_real_data(reference_data, folder, expected):
    assert can_mirror(load(Settings(data=str(reference_data / folder)))) is expected
