import shutil
import sys
from unicodedata import normalize

import numpy as np
import pytest
from PIL import Image

import pcann_tf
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
    assert (len(digits.train), len(digits.test), np.max(digits.train.images)) == (1438, 359, 255)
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


def test_a_messy_folder_gives_the_same_data_as_a_clean_one(tmp_path):
    """Plain colours, which every lossless format and every size keeps exactly."""
    forms = [
        ("a.PNG", "PNG", "RGB", (9, 30)),
        ("b b.jpg", "BMP", "RGB", (200, 100)),
        ("c/d/é.gif", "GIF", "P", (5, 5)),
        ("d.TIF", "TIFF", "CMYK", (12, 7)),
        ("e", "PNG", "RGBA", (6, 6)),
        ("f.webp", "WEBP", "RGB", (6, 6)),
    ]
    for number, name in enumerate(("caf\u00e9 noir", "th\u00e9")):
        clean, messy = tmp_path / "clean" / name, tmp_path / "messy" / normalize("NFD", name)
        for folder in (clean, messy / "c" / "d", messy / ".ipynb_checkpoints"):
            folder.mkdir(parents=True)
        for index, (file, kind, mode, size) in enumerate(forms):
            picture = Image.new("RGB", size, (51 * index, 102 * number, 153))
            picture.resize((6, 6)).save(clean / f"{index}.png")
            picture.convert(mode).save(messy / file, kind, lossless=True)
        for clutter in (".DS_Store", "._a.PNG", "Thumbs.db", ".ipynb_checkpoints/a.png"):
            (messy / clutter).write_text("no image")
    clean, messy = (read(tmp_path / name, image_size=6) for name in ("clean", "messy"))
    assert messy.classes == clean.classes
    assert (messy.train.digest, messy.test.digest) == (clean.train.digest, clean.test.digest)


def test_parts_may_lie_inside_the_classes(tmp_path, make_folders):
    for seed, name in enumerate("ab"):
        make_folders(tmp_path / name, ["train"], 5, seed=seed)
        make_folders(tmp_path / name, ["test"], 2, seed=seed + 2)
    assert counts(read(tmp_path)) == {"train": [5, 5], "test": [2, 2]}


@pytest.mark.parametrize("pattern", ["{domain}", "{domain}/{part}", "{part}/{domain}"])
def test_domains_are_chosen_and_never_taken_for_classes(tmp_path, make_folders, pattern):
    for domain, count in (("photo", 5), ("sketch", 10)):
        for folder in {pattern.format(domain=domain, part=part) for part in ("train", "test")}:
            make_folders(tmp_path / folder, "ab", count, seed=count)
    with pytest.raises(InputError, match="--domain: photo, sketch, or all"):
        read(tmp_path)
    with pytest.raises(InputError, match="photo, sketch; got 'foto'"):
        read(tmp_path, domain="foto")
    share = 1 if "part" in pattern else 0.8
    for domain, count in (("photo", 5), ("sketch, photo", 15), ("all", 15)):
        dataset = read(tmp_path, domain=domain)
        assert (dataset.classes, len(dataset.train)) == (("a", "b"), 2 * count * share)
    assert read(tmp_path, domain="none").classes == ("photo", "sketch")


def test_an_option_that_the_layout_has_no_use_for_is_refused(colours):
    with pytest.raises(InputError, match="label has no meaning"):
        read(colours, label="Male")


@pytest.mark.parametrize(
    ("options", "module", "extra"),
    [
        ({"data": "cifar100"}, "tensorflow_datasets", "tfds"),
        ({"augment": "grid_mask"}, "keras_cv", "cv"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, options, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        pcann_tf.train(**options)
