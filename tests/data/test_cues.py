import numpy as np
import pytest
from PIL import Image

import pcann_tf
from pcann_tf.data import cues
from pcann_tf.data.layouts import benchmarks
from pcann_tf.errors import InputError
from pcann_tf.evaluation import shortcut
from pcann_tf.evaluation.bench import Bench


@pytest.mark.parametrize("count", [2, 8, 9, 27, 100, 1000])
def test_every_class_has_a_colour_of_its_own(count):
    assert len(np.unique(cues.palette(count), axis=0)) == count


def test_the_cues():
    images, numbers = np.full((2, 16, 16, 1), 90, np.uint8), np.array([0, 1])
    tinted = cues.plant("colour", images, numbers, 2)
    assert tinted[:, 5, 9].tolist() == [[56, 56, 200], [56, 200, 56]]
    expected = np.full((2, 16, 16, 3), 90)
    expected[0, 2:6, 2:6], expected[1, 2:6, 2:6] = (0, 0, 255), (0, 255, 0)
    np.testing.assert_array_equal(cues.plant("patch", images, numbers, 2), expected)


@pytest.mark.slow
def test_a_model_learns_the_cue_and_evaluation_breaks_it():
    options = {"arch": "fast-4", "epochs": 4, "method": "baseline", "quiet": True}
    plain, misled = (pcann_tf.train(shortcut=cue, **options) for cue in (None, "colour"))
    assert (misled.card.name, misled.card.settings["shortcut"]) == (
        "digits-colour-baseline",
        "colour",
    )
    bench = Bench.open([plain.path, misled.path], "digits")
    assert len(bench.holdouts.train) == misled.card.image_counts["train"]
    rows = shortcut.measure(bench).table("shortcut_colour").rows
    (_, agrees), (unmoved, conflicts) = ([score.value for score in row.scores] for row in rows[:2])
    assert agrees > 0.95
    assert conflicts < 0.4
    assert unmoved > conflicts + 0.3


@pytest.fixture
def celeba(tmp_path):
    """Twelve images in each partition: blond women, other women, blond men, other men, in turn."""
    root, attributes, partition = (
        tmp_path / "celeba",
        ["image_id,Blond_Hair,Male"],
        ["image_id,partition"],
    )
    (root / "img_align_celeba").mkdir(parents=True)
    for number in range(36):
        name, is_blond = f"{number:06}.jpg", number % 2 == 0
        Image.new("L", (18, 22), 150 * is_blond + 2 * number).save(root / "img_align_celeba" / name)
        attributes.append(f"{name},{1 if is_blond else -1},{1 if number % 4 > 1 else -1}")
        partition.append(f"{name},{number // 12}")
    (root / "list_attr_celeba.csv").write_text("\n".join(attributes))
    (root / "list_eval_partition.csv").write_text("\n".join(partition))
    return root


def test_celeba_skewed(celeba, monkeypatch):
    monkeypatch.setattr(benchmarks, "SKEWED_PER_CLASS", 2)
    dataset = pcann_tf.load_data(celeba, shortcut="celeba")
    assert [int(name[-10:-4]) for name in dataset.train.names] == [0, 4, 3, 7]
    assert (dataset.image_shape[:2], len(dataset.test), dataset.validation) == ((96, 96), 12, None)


@pytest.mark.slow
def test_celebas_subgroups(celeba):
    options = {"arch": "fast-4", "image_size": 8, "epochs": 30, "method": "baseline"}
    model = pcann_tf.train(celeba, shortcut="celeba", quiet=True, **options)
    (table,) = shortcut.measure(Bench.open(model.path, celeba)).tables
    assert {row.label: row.scores[0].value for row in table.rows} == {
        "other women": 0,
        "blond women": 1,
        "other men": 1,
        "blond men": 0,
        "worst subgroup": 0,
    }


def test_the_celeba_shortcut_needs_celeba():
    with pytest.raises(InputError, match="shortcut=celeba has no meaning"):
        pcann_tf.load_data("digits", shortcut="celeba")
