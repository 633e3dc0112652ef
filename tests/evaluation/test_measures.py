"""Each test tells apart a pair of models that was built to differ."""

import keras
import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from pcann_tf.errors import InputError, NotApplicableError
from pcann_tf.evaluation import (
    accuracy,
    compression,
    corruptions,
    cue_conflict,
    flatness,
    ood,
    shortcut,
    texture,
)
from pcann_tf.evaluation.bench import Bench
from pcann_tf.evaluation.subjects import Subject


def write_folders(root, images, names):
    for number, (image, name) in enumerate(zip(images, names, strict=True)):
        (root / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / name / f"{number}.png")


def dense_model(name, *kernels, shape=(32, 32, 3)):
    dense = [keras.layers.Dense(kernel.shape[1], use_bias=False) for kernel in kernels]
    model = keras.Sequential([keras.Input(shape), keras.layers.Flatten(), *dense], name=name)
    model.set_weights(kernels)
    return model


def test_accuracy_matches_scikit_learn(values):
    rng = np.random.default_rng(0)
    labels = rng.choice(8, 300, p=np.arange(1, 9) / 36)
    images = (rng.integers(0, 150, (300, 8)) + 60 * np.eye(8)[labels]).astype(np.uint8)
    model = dense_model(
        "reversed", np.eye(8)[:, ::-1] / 20 + rng.normal(0, 1e-4, (8, 8)), shape=(1, 8, 1)
    )
    data = (images.reshape(-1, 1, 8, 1), labels)
    bench = Bench.open(model, data, classes="7,6,5,4,3,2,1,0", preprocessing="raw")
    found, scores = accuracy.measure(bench), model(data[0]).numpy()[:, ::-1]
    assert values(found.table("accuracy")) == {
        "top-1": pytest.approx([metrics.accuracy_score(labels, scores.argmax(1))]),
        "top-5": pytest.approx([metrics.top_k_accuracy_score(labels, scores, k=5)]),
        "balanced": pytest.approx([metrics.balanced_accuracy_score(labels, scores.argmax(1))]),
    }
    recalls = metrics.recall_score(labels, scores.argmax(1), average=None)
    assert np.ravel(list(values(found.table("classes")).values())) == pytest.approx(recalls)


def test_accuracy_and_calibration_tell_models_apart(made, values):
    found = accuracy.measure(made.bench(made.shape, made.patch))
    assert values(found.table("accuracy"))["top-1"] == [1.0, 0.0]
    assert "patch is lower than shape beyond the noise" in found.table("accuracy").verdict
    (errors,) = [row.scores for row in found.table("calibration").rows if row.x is None]
    assert errors[0].value < 0.01 < 0.7 < errors[1].value


@pytest.mark.parametrize(("count", "is_drawn"), [(8, False), (20, True)])
def test_the_calibration_caption_speaks_only_of_a_chart_that_is_drawn(made, count, is_drawn):
    data = made.data | {"test": made.pictures(count, seed=1)}
    table = accuracy.measure(made.bench(made.shape, data=data)).table("calibration")
    assert (bool(table.chart), "drawn" in table.method) == (is_drawn, is_drawn)


def test_other_domains(made, values, tmp_path):
    for domain, swap in (("home", False), ("swapped", True)):
        images, labels = made.pictures(20, seed=2, swap_colours=swap)
        write_folders(tmp_path / "domains" / domain, images, map(str, labels))
    write_folders(tmp_path / "domains" / "swapped", images[:3] // 2, ["unknown"] * 3)
    options = {"data": "domains", "domain": "home", "ood_data": str(tmp_path / "domains")}
    found = ood.measure(made.bench(made.shape, made.colour, **options))
    assert values(found.table("ood")) == {"own test set": [1, 1], "swapped": [1, 0]}
    assert found.notes == [
        "home is left out: it is the main data.",
        "swapped: 20 images, of the 2 of its 3 classes that every model has.",
    ]


def test_classes_match_by_wordnet_id_and_logits_can_be_restricted(values, tmp_path):
    ids = ["n01443537", "n02123045", "n03085013"]
    images = np.array([[[[100, 0, 200]]], [[[0, 200, 100]]]], np.uint8)
    write_folders(tmp_path / "r", images, [f"{ids[0]}_goldfish", f"{ids[1]}_tabby"])
    write_folders(tmp_path / "own", 255 * np.eye(3, dtype=np.uint8)[:, None, None], ids)
    model = dense_model("m", np.eye(3), shape=(1, 1, 3))
    found = ood.measure(Bench.open(model, "own", classes=ids, preprocessing="raw", ood_data="r"))
    assert values(found.table("ood"))["r"] == [0.5]
    assert values(found.table("ood_shared"))["r"] == [1.0]


def test_corruptions_stand_in_for_other_data(made, values):
    found = values(ood.measure(made.bench(made.shape, made.grain)).table("corruptions"))
    assert len(found) == 2 + 6 * 3
    assert found["clean"] == [1, 1]
    assert found["blur, strength 3"] == found["Gaussian noise, strength 3"] == [1, 0.5]


@pytest.mark.parametrize("name", corruptions.CORRUPTIONS)
@pytest.mark.parametrize("channels", [1, 3])
def test_corruptions_grow_with_their_strength(name, channels):
    from sklearn.datasets import load_sample_image

    images = load_sample_image("china.jpg")[None, ::8, ::8, :channels]
    changed = [corruptions.corrupt(images, name, strength, 0) for strength in (1, 2, 3)]
    weak, middling, strong = (np.abs(item.astype(int) - images).mean() for item in changed)
    assert 0.5 < weak < middling < strong < 80


def test_a_planted_cue_misleads_only_the_model_that_reads_it(made, values):
    found = shortcut.measure(made.bench(made.shape, made.patch, shortcut="patch"))
    table = values(found.table("shortcut_patch"))
    assert (table["cue agrees"], table["cue conflicts"]) == ([1, 1], [1, 0])
    assert table["worst subgroup"] == [1, 0]
    assert values(found.table("shortcut_patch_subgroups"))["1, cue conflicts"] == [1, 0]


def test_shortcut_needs_a_cue(made):
    with pytest.raises(NotApplicableError, match="--shortcut"):
        shortcut.measure(made.bench(made.shape))


def test_flatness_finds_the_sharp_one_of_two_equal_functions(made, values):
    reader = np.repeat(made.shape.get_weights()[0], 2, axis=1)
    flat = dense_model("flat", reader, np.array([[1.0, -1], [1, -1]]))
    sharp = dense_model("sharp", reader, np.array([[501.0, -501], [-499, 499]]))
    bench = made.bench(flat, sharp, samples=40, draws=24)
    before = [subject.model.get_weights() for subject in bench.subjects]
    table = flatness.measure(bench).table("flatness")
    assert values(table)["no noise"] == [1, 1]
    assert values(table)["relative noise 0.1"][0] == 1
    assert values(table)["relative noise 0.1"][1] < 0.8
    assert "sharp is lower than flat" in table.verdict
    assert "40 of the 200 training images, drawn with seed 0" in table.method
    np.testing.assert_equal([subject.model.get_weights() for subject in bench.subjects], before)


def test_compression_finds_the_features_that_keep_less(made, values):
    rng = np.random.default_rng(0)
    kernel, head = rng.normal(size=(3072, 64)), np.ones((64, 2))
    keeps, forgets = (
        dense_model("keeps", kernel, head),
        dense_model("forgets", kernel[:, [0] * 64], head),
    )
    noise = (rng.integers(256, size=(200, 32, 32, 3), dtype=np.uint8), np.arange(200) % 2)
    bench = made.bench(keeps, forgets, data={"train": noise, "test": made.data["test"]}, draws=3)
    table = compression.measure(bench).table("compression")
    assert values(table)["after epoch 16"][0] > 0.95
    assert values(table)["after epoch 16"][1] < 0.65
    assert "forgets is lower than keeps" in table.verdict


def test_style_transfer_fools_the_model_that_reads_texture(made, values, stylizer):
    found = texture.measure(made.bench(made.shape, made.grain, samples=16))
    table = values(found.table("texture"))
    assert table["original"] == [1, 1]
    assert table["alpha 0.6"][0] == 1
    assert table["alpha 0.6"][1] < 0.8
    assert len(found.table("styles").rows) == 12


def test_a_missing_encoder_is_named(made, tmp_path):
    with pytest.raises(InputError, match="--encoder"):
        texture.measure(made.bench(made.shape, encoder=str(tmp_path)))


def test_shape_against_texture(made, values, tmp_path):
    images, _ = made.pictures(2, swap_colours=True)
    names = {"cat/cat1-dog2": 0, "dog/dog3-cat1": 1, "dog/dog1-dog1": 0, "oven/oven1-cat1": 0}
    for name, number in names.items():
        (tmp_path / "stimuli" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[number]).save(tmp_path / "stimuli" / f"{name}.png")
    classes = ["Cat", "n02099601"]
    write_folders(tmp_path / "own", images, classes)
    options = {"classes": classes, "preprocessing": "raw", "cue_conflict": "stimuli"}
    (table,) = cue_conflict.measure(Bench.open([made.shape, made.colour], "own", **options)).tables
    assert values(table) == {"shape": [1, 0], "texture": [0, 1], "shape bias": [1, 0]}
    assert "the 2 stimuli" in table.method


def test_tiny_imagenet_has_the_expected_categories(reference_data):
    lines = (reference_data / "tiny-imagenet-200" / "words.txt").read_text().splitlines()
    ids, words = zip(*(line.split("\t") for line in lines), strict=True)
    subject = Subject("", None, list(ids))
    named = {
        category: [
            words[column].split(",")[0] for column in cue_conflict.members(subject, category)
        ]
        for category in ("bear", "bird", "cat", "dog", "knife")
    }
    assert named["bear"] == ["brown bear"]
    assert named["bird"] == ["goose", "black stork", "king penguin", "albatross"]
    assert named["cat"] == ["tabby", "Persian cat", "Egyptian cat", "cougar"]
    assert (len(named["dog"]), named["knife"]) == (6, [])
