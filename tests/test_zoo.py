"""The committed models still do what their cards say."""

import csv
import functools
import itertools

import pytest

from pcann_tf import zoo
from pcann_tf.data.loading import load
from pcann_tf.inference import Classifier
from pcann_tf.settings import Settings

# Each classifier, and the data that it was trained on.
DATA = {
    "cifar10-pcann": "cifar10-jpeg",
    **dict.fromkeys(["cifar100-baseline", "cifar100-pcann", "cifar100-pcann-deep"], "cifar100"),
    **dict.fromkeys(["digits-baseline", "digits-pcann"], "digits"),
    "fashion-mnist-pcann": "fashion-mnist",
}


def test_names():
    assert zoo.names() == ["adain-decoder", *DATA]


def test_entries_are_small():
    sizes = {name: zoo.path(name).stat().st_size for name in zoo.names()}
    assert max(sizes.values()) < 20e6
    assert max(sizes["cifar10-pcann"], sizes["fashion-mnist-pcann"]) < 6e6
    assert sum(sizes.values()) < 90e6


def test_every_entry_loads_where_this_package_cannot_be_imported(run_python):
    code = """
import sys
sys.modules["pcann_tf"] = None
import keras
print(*(keras.models.load_model(path).count_params() for path in sys.argv[1:]))
"""
    counts = run_python("-c", code, *map(zoo.path, zoo.names())).stdout.split()
    assert counts == [str(zoo.card(name).params) for name in zoo.names()]


@functools.cache
def held_out(data):
    return load(Settings(data=str(data))).test


@pytest.mark.parametrize(("name", "data"), DATA.items())
@pytest.mark.slow
def test_recorded_accuracy(name, data, request):
    if data != "digits":
        data = request.getfixturevalue("reference_data") / data
        if not data.exists():
            pytest.skip(f"PCANN_TEST_DATA has no {data.name}")
    card, images = zoo.card(name), held_out(data)
    assert images.digest == card.split["test"]["sha256"]
    accuracy = Classifier(zoo.load(name)).accuracy(images)
    assert accuracy == pytest.approx(card.metrics["accuracy"], abs=5e-4)


def test_the_deep_tree_saves_weights_and_work():
    whole, tree = zoo.card("cifar100-baseline"), zoo.card("cifar100-pcann-deep")
    assert tree.params < 0.55 * whole.params
    assert tree.multiply_adds < 0.7 * whole.multiply_adds


def test_the_groups_keep_superclasses_together(reference_data):
    groups = zoo.card("cifar100-pcann").groups
    with (reference_data / "cifar100" / "superclasses.csv").open(newline="") as file:
        _, *rows = csv.reader(file)
    together = [
        (a in groups[0]) == (b in groups[0])
        for (a, a_parent), (b, b_parent) in itertools.combinations(rows, 2)
        if a_parent == b_parent
    ]
    assert len(together) == 200
    assert sum(together) >= 170
    assert min(map(len, groups)) >= 35
