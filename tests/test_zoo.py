"""The committed models still do what their cards say."""

import csv
import itertools

import pytest

from pcann_tf import zoo
from pcann_tf.data.loading import load
from pcann_tf.inference import Classifier
from pcann_tf.settings import Settings

NAMES = ["cifar100-baseline", "cifar100-pcann", "cifar100-pcann-deep"]


def test_names():
    assert zoo.names() == ["adain-decoder", *NAMES]


def test_entries_are_small():
    sizes = [zoo.path(name).stat().st_size for name in zoo.names()]
    assert max(sizes) < 20e6
    assert sum(sizes) < 90e6


def test_every_entry_loads_where_this_package_cannot_be_imported(run_python):
    code = """
import sys
sys.modules["pcann_tf"] = None
import keras
print(*(keras.models.load_model(path).count_params() for path in sys.argv[1:]))
"""
    counts = run_python("-c", code, *map(zoo.path, zoo.names())).stdout.split()
    assert counts == [str(zoo.card(name).params) for name in zoo.names()]


@pytest.fixture(scope="module")
def cifar100(reference_data):
    return load(Settings(data=str(reference_data / "cifar100")))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_recorded_accuracy(name, cifar100):
    card = zoo.card(name)
    assert cifar100.test.digest == card.split["test"]["sha256"]
    accuracy = Classifier(zoo.load(name)).accuracy(cifar100.test)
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
