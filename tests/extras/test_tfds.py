"""The tfds extra, on data sets that are built here. `make test-extras` runs this."""

import numpy as np
import pytest

from pcann_tf import load_data
from pcann_tf.errors import InputError

tfds = pytest.importorskip("tensorflow_datasets", reason="the tfds extra is not installed")


def build(name, folder, features, splits, **options):
    examples = {
        split: [(n, {"picture": np.full((6 + n % 2, 6, 3), n, np.uint8), **make(n)}) for n in rows]
        for split, (rows, make) in splits.items()
    }
    tfds.dataset_builders.store_as_tfds_dataset(
        name,
        "1.0.0",
        tfds.features.FeaturesDict({"picture": tfds.features.Image(), **features}),
        examples,
        data_dir=str(folder),
        disable_shuffling=True,
        **options,
    )


@pytest.fixture(autouse=True)
def _data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))


def shades(dataset, part):
    examples = dataset.parts[part]
    pairs = zip(examples.images, examples.labels, strict=True)
    return {int(image[0, 0, 0]): dataset.classes[number] for image, number in pairs}


def test_names_splits_and_mixed_sizes(tmp_path):
    features = {"kind": tfds.features.ClassLabel(names=["zebra", "unused", "ant"])}

    def kind(n):
        return {"kind": 2 * (n % 2)}

    unlabelled = (range(9, 11), lambda n: {"kind": -1})
    splits = {"train": (range(5), kind), "validation": (range(5, 7), kind), "test": unlabelled}
    build("own_animals", tmp_path, features, splits)
    dataset = load_data("tfds:own_animals")
    assert (dataset.classes, dataset.image_shape) == (("zebra", "ant"), (6, 6, 1))
    assert shades(dataset, "train") == {n: ("zebra", "ant")[n % 2] for n in range(5)}
    assert shades(dataset, "test") == {5: "ant", 6: "zebra"}


def test_a_config_is_a_domain_and_an_attribute_a_label(tmp_path):
    def marks(n):
        return {"attributes": {"Male": n % 2 == 1, "Young": n < 2}}

    features = {"attributes": {"Male": np.bool_, "Young": np.bool_}}
    splits = {"train": (range(4), marks), "test": (range(4, 5), marks)}
    build("own_faces", tmp_path, features, splits, config="drawn")
    assert shades(load_data("tfds:own_faces", domain="drawn"), "train")[3] == "Male"
    young = load_data("tfds:own_faces/drawn", label="Young")
    assert shades(young, "train") == {0: "Young", 1: "Young", 2: "not Young", 3: "not Young"}


def test_a_bare_name_finds_the_prepared_copy(tmp_path):
    builder = tfds.builder("cifar10")
    features = dict(builder.info.features.items())
    rows = [
        (n, {"id": str(n), "image": np.full((32, 32, 3), n, np.uint8), "label": n % 2})
        for n in range(4)
    ]
    features["label"] = tfds.features.ClassLabel(names=[f"class {n}" for n in range(10)])
    tfds.dataset_builders.store_as_tfds_dataset(
        "cifar10",
        str(builder.version),
        tfds.features.FeaturesDict(features),
        {"train": rows, "test": rows[3:]},
        data_dir=str(tmp_path),
        disable_shuffling=True,
    )
    # So that nothing below can download.
    assert tfds.builder("cifar10", data_dir=tmp_path).is_prepared()
    assert shades(load_data("CIFAR-10"), "test") == {3: "class 1"}


def test_refusals(tmp_path):
    build("own_unlabelled", tmp_path, {}, {"train": (range(2), lambda n: {})})
    with pytest.raises(InputError, match="not for image classification"):
        load_data("tfds:own_unlabelled")
    with pytest.raises(InputError, match="cannot give 'no_such_set'"):
        load_data("tfds:no_such_set")
