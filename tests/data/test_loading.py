import shutil

import numpy as np
import pytest
from PIL import Image

from pcann_tf.data.loading import load
from pcann_tf.errors import InputError
from pcann_tf.settings import Settings


def read(root, **options):
    return load(Settings(data=str(root), **options))


def counts(dataset):
    return {part: np.bincount(item.labels).tolist() for part, item in dataset.parts.items()}


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ({".": 10}, {"train": 8, "test": 2}),
        ({"train": 10}, {"train": 8, "test": 2}),
        ({"train": 10, "val": 3}, {"train": 10, "test": 3}),
        ({"Train": 10, "Test": 4}, {"train": 10, "test": 4}),
        ({"training_set": 10, "seg_test": 4}, {"train": 10, "test": 4}),
        ({"train": 10, "valid": 3, "test": 4}, {"train": 10, "validation": 3, "test": 4}),
    ],
)
def test_layouts(tmp_path, make_folders, folders, expected):
    for seed, (name, count) in enumerate(folders.items()):
        make_folders(tmp_path / name, "ab", count, seed=seed)
    assert counts(read(tmp_path)) == {part: [count] * 2 for part, count in expected.items()}


def test_a_class_may_be_called_train(tmp_path, make_folders):
    assert read(make_folders(tmp_path, ["bus", "train"])).classes == ("bus", "train")


def test_classes_may_have_train_in_their_names(tmp_path, make_folders):
    assert len(read(make_folders(tmp_path, ["steam_train", "toy_train"])).classes) == 2


def test_saved_models_inside_the_data_is_no_class(tmp_path, make_folders):
    (make_folders(tmp_path, "ab") / "saved_models").mkdir()
    assert read(".").classes == ("a", "b")


def test_labels_are_matched_by_name(tmp_path, make_folders):
    make_folders(tmp_path / "train", ["a", "b", "caf\u00e9"])
    make_folders(tmp_path / "test", ["cafe\u0301"], count=2)
    assert read(tmp_path).test.labels.tolist() == [2, 2]


def test_validation_comes_from_training_and_thinning_spares_the_test_set(colours):
    whole, thin = read(colours), read(colours, validation=0.25, fraction=0.5)
    assert counts(thin) == {"train": [6] * 3, "test": [4] * 3, "validation": [4] * 3}
    assert thin.test.digest == whole.test.digest
    pictures = [image.tobytes() for part in thin.parts.values() for image in part.images]
    assert len(set(pictures)) == len(pictures)


def test_grey_files_give_one_channel_and_image_size_overrides(tmp_path, make_folders):
    for path in make_folders(tmp_path).glob("*/*.png"):
        Image.open(path).convert("L").convert("RGB").save(path)
    assert read(tmp_path).image_shape == (8, 12, 1)
    assert read(tmp_path, image_size=5).image_shape == (5, 5, 1)


def test_digits_by_name_unless_that_path_exists(tmp_path, make_folders):
    digits = read("digits")
    assert (len(digits.train), len(digits.test), digits.train.images.max()) == (1438, 359, 255)
    make_folders(tmp_path / "digits", "ab")
    assert read("digits").classes == ("a", "b")


def test_unreadable_files_are_all_named_and_can_be_skipped(tmp_path, make_folders):
    clean = read(make_folders(tmp_path, "ab"))
    (tmp_path / "a" / "cut.png").write_bytes((tmp_path / "a" / "0.png").read_bytes()[:90])
    (tmp_path / "b" / "empty.jpg").touch()
    with pytest.raises(InputError, match=r"2 of the files.*cut\.png.*empty\.jpg"):
        read(tmp_path)
    assert read(tmp_path, skip_unreadable=True).train.digest == clean.train.digest


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda root: (root / "train" / "c").mkdir(), r"no readable images: \['c'\]"),
        (lambda root: shutil.rmtree(root / "train" / "b"), "one class, 'a'"),
        (lambda root: (root / "test" / "a").rename(root / "test" / "z"), r"lacks: \['z'\]"),
        (lambda root: (root / "train").rename(root / "other"), "Cannot tell"),
        (lambda root: shutil.copytree(root / "test", root / "testing"), "two folders"),
        (lambda root: shutil.rmtree(root), "is neither"),
    ],
)
def test_refusals(tmp_path, make_folders, damage, message):
    for part in ("train", "test"):
        make_folders(tmp_path / "data" / part, "ab", count=2)
    damage(tmp_path / "data")
    with pytest.raises(InputError, match=message):
        read(tmp_path / "data")
