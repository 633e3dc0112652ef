"""Small copies of the public layouts, in which an image's shade says what its label should be."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pcann_tf import load_data
from pcann_tf.errors import InputError


def picture(path, shade):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (4, 4), shade).save(path, "png")


def contents(dataset):
    return {
        part: {
            int(image[0, 0, 0]): dataset.classes[number]
            for image, number in zip(examples.images, examples.labels, strict=True)
        }
        for part, examples in dataset.parts.items()
    }


@pytest.mark.parametrize("place", ["images", "sorted/images"])
def test_tiny_imagenet(place):
    for shade, name in enumerate(("n01", "n02")):
        picture(f"tiny/train/{name}/images/{name}_0.JPEG", shade)
        Path(f"tiny/train/{name}/{name}_boxes.txt").touch()
        picture(f"tiny/val/{place}/val_{shade}.JPEG", 10 + shade)
    picture("tiny/test/images/test_0.JPEG", 99)
    Path("tiny/val/val_annotations.txt").write_text(
        "val_0.JPEG\tn02\t0\t1\t2\t3\r\nval_1.JPEG\tn01\n\n"
    )
    expected = {"train": {0: "n01", 1: "n02"}, "test": {10: "n02", 11: "n01"}}
    assert contents(load_data("tiny")) == expected


def test_domainnet():
    shades = iter(range(99))
    for domain in ("clipart", "real"):
        for part in ("train", "test"):
            paths = [f"{domain}/{name}/{part} 1.jpg" for name in ("axe", "The Mona Lisa")]
            for path in paths:
                picture(f"net/{path}", next(shades))
            Path(f"net/{domain}_{part}.txt").write_text(f"{paths[0]} 0\n{paths[1]} 1\n")
    picture("net/real/axe/not listed.jpg", 99)
    expected = {"train": {4: "axe", 5: "The Mona Lisa"}, "test": {6: "axe", 7: "The Mona Lisa"}}
    assert contents(load_data("net", domain="real")) == expected
    assert len(load_data("net", domain="all").train) == 4
    with pytest.raises(InputError, match="clipart, real"):
        load_data("net")


def test_imagenet_r():
    for shade in range(10):
        picture(f"imagenet-r/n0{shade % 2}/art_{shade}.jpg", shade)
    Path("imagenet-r/README.txt").write_text("n00 goldfish")
    found = contents(load_data("imagenet-r"))
    assert found["train"] | found["test"] == {shade: f"n0{shade % 2}" for shade in range(10)}


@pytest.mark.parametrize("is_kaggle", [False, True])
def test_celeba(is_kaggle):
    rows = [("1", "-1", "0"), ("-1", "1", "0"), ("-1", "-1", "1"), ("1", "1", "2")]
    for shade in range(4):
        picture(f"celeba/{'img_align_celeba/' * (1 + is_kaggle)}{shade}.jpg", shade)
    if is_kaggle:
        heads, kind = ("image_id,Blond_Hair,Male\n", "image_id,partition\n"), "csv"
        forms = ("{0}.jpg,{1},{2}\n", "{0}.jpg,{3}\n")
    else:
        heads, kind = ("202599\r\nBlond_Hair Male \r\n", ""), "txt"
        forms = ("{0}.jpg {1:>2} {2:>2}\r\n", "{0}.jpg {3}\r\n")
    for name, head, form in zip(("attr_celeba", "eval_partition"), heads, forms, strict=True):
        lines = (form.format(shade, *row) for shade, row in enumerate(rows))
        Path(f"celeba/list_{name}.{kind}").write_text(head + "".join(lines))
    assert contents(load_data("celeba")) == {
        "train": {0: "not Male", 1: "Male"},
        "validation": {2: "not Male"},
        "test": {3: "Male"},
    }
    assert contents(load_data("celeba", label="Blond_Hair"))["train"][0] == "Blond_Hair"
    with pytest.raises(InputError, match="one of Blond_Hair, Male"):
        load_data("celeba", label="Hat")


def test_omniglot():
    folders = ["images_background/Greek", "images_background/Latin", "images_evaluation/Tibetan"]
    for shade in range(12):
        picture(f"omniglot/{folders[shade // 4]}/character0{shade % 2 + 1}/{shade}.png", shade)
    found = contents(load_data("omniglot"))
    assert (found["train"] | found["test"])[9] == "Tibetan/character02"
    assert len(set(found["test"].values())) == 6
    assert len(load_data("omniglot/images_background").classes) == 4


@pytest.mark.parametrize(
    ("name", "options", "classes", "shape", "test"),
    [
        ("tiny-imagenet-200", {}, 200, (10_000, 64, 64, 3), 10_000),
        ("pacs", {"domain": "photo"}, 6, (991, 64, 64, 3), 247),
        ("omniglot/images_evaluation", {"image_size": 8}, 659, (10_544, 8, 8, 1), 2636),
    ],
)
def test_the_real_sets(reference_data, name, options, classes, shape, test):
    dataset = load_data(reference_data / name, **options)
    assert (len(dataset.classes), dataset.train.images.shape) == (classes, shape)
    assert np.bincount(dataset.test.labels).sum() == test
