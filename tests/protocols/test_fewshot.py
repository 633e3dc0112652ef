import json
import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import pcann_tf
from pcann_tf.cli.main import main
from pcann_tf.data.dataset import Examples
from pcann_tf.protocols import class_splits
from pcann_tf.protocols.episodes import Pool
from pcann_tf.protocols.fewshot import score_episode

SMALL = {"epochs": 2, "episodes": 10, "test_episodes": 50, "quiet": True}


def test_the_loss_of_an_episode():
    # Prototypes (1, 0) and (0, 2). Each query's squared distance to its own is 1 less.
    episode = np.float32([[[2, 0], [0, 0], [1, 1]], [[0, 1], [0, 3], [0, 1]]])
    loss, accuracy = score_episode(episode, shots=2)
    assert (float(loss), float(accuracy)) == pytest.approx((0.313262, 1), abs=1e-6)


def test_a_row_of_an_episode_holds_different_images_of_one_class_in_one_turn():
    images = np.zeros((12, 2, 2, 1), np.uint8)
    images[:, 0, 0, 0] = np.arange(1, 13)
    pool = Pool.of(Examples(images, np.arange(12) // 4), np.array([0, 2]), turns=4)
    pixels = pool.pixels(pool.draw(8, 4, np.random.default_rng(0))).reshape(8, 4, 4)
    rows = {(tuple(sorted(row.max(1))), *set(row.argmax(1))) for row in pixels}
    assert rows == {(own, corner) for own in ((1, 2, 3, 4), (9, 10, 11, 12)) for corner in range(4)}


def test_omniglot_gets_vinyals_s_split(reference_data):
    names = [f"{p.parent.name}/{p.name}" for p in (reference_data / "omniglot").glob("*/*/*")]
    parts = class_splits.into_parts(names, class_splits.omniglot_parts(names), 2, seed=0)
    assert list(map(len, parts.values())) == [1028, 172, 423]


@pytest.mark.slow
def test_folders_that_share_no_class_keep_their_parts(make_folders, capsys):
    parts = {"train": ["a", "b", "c"], "val": ["d", "e"], "test": ["<b>f", "g", "h"]}
    for part, names in parts.items():
        make_folders(Path("data", part), names, count=6)
    flags = "--data=data --epochs=1 --episodes=5 --shots=2 --ways=2,3 --test_episodes=20 --out=out"
    assert main(["fewshot", *flags.split(), "--learning_rule=strict", "--sweeps=5"]) == 0
    assert capsys.readouterr().out.startswith("2-way 2-shot: 100.00% (95% interval")
    results = json.loads(Path("out/results.json").read_bytes())
    assert list(results["classes"].values()) == list(parts.values())
    assert [(s["ways"], s["queries"]) for s in results["scores"]] == [(2, 4), (3, 4)]
    assert "&lt;b&gt;f" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_unseen_digits_are_told_apart_and_a_run_resumes_to_the_same_model(stopped_once):
    options = SMALL | {"learning_rule": "fixed_pred", "shots": 5}
    whole = pcann_tf.fewshot(**options)
    (score,) = whole.results.scores
    assert 0.8 < score.low < score.accuracy < score.high
    assert sorted(n for names in whole.results.classes.values() for n in names) == list(
        "0123456789"
    )

    resumed = stopped_once(pcann_tf.fewshot, **options)
    models = (keras.models.load_model(run.path / "model.keras") for run in (whole, resumed))
    for found, expected in zip(*(model.get_weights() for model in models), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_a_compiled_step_takes_its_images_as_an_argument():
    """As a constant, they would have it compiled again for every episode."""
    step = tf.function(
        lambda x: tf.gradients(score_episode(x, shots=1)[0], x), jit_compile=True, autograph=False
    )
    program = step.experimental_get_compiler_ir(tf.ones((3, 2, 7)))()
    assert re.search(r"f32\[3,2,7\]\S* parameter\(0\)", program.split("ENTRY")[1])
