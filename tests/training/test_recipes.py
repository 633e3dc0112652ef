from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcann_tf import models
from pcann_tf.data.augmentation import Augmentation
from pcann_tf.data.dataset import Examples
from pcann_tf.data.loading import load
from pcann_tf.graph.tracing import multiply_adds
from pcann_tf.settings import METHODS, Settings
from pcann_tf.training.recipes import fast, paper, recipe_for
from pcann_tf.training.step import Engine, choose_engine, engine_for

DIGITS = load(Settings())


def test_the_paper_recipe_is_appendix_c():
    recipe = paper(Settings(), DIGITS)
    assert (recipe.arch, recipe.epochs, recipe.batch_size) == ("wrn-16-8", 200, 64)
    assert (recipe.optimizer, recipe.optimizer_options) == ("adam_l2", {"l2": 5e-4})
    assert {phase.augmentation for phase in recipe.phases} == {Augmentation(4, "random")}
    assert (recipe.label_smoothing, recipe.group_options) == (0, {"seeding": "none"})
    stages = recipe.phase_steps(64)
    assert stages == [range(100), range(100, 200)]
    for stage in stages:
        rates = [
            recipe.rate_at(stage[epoch], stage, 200) for epoch in (0, 9, 10, 29, 30, 49, 50, 99)
        ]
        assert rates == pytest.approx([1e-4, 1e-4, 1e-5, 1e-5, 1e-6, 1e-6, 1e-7, 1e-7])


@pytest.mark.parametrize(
    ("epochs", "expected"),
    [
        (None, [1e-4] * 10 + [1e-5] * 20),
        (50, [1e-4] * 10 + [1e-5] * 15),
        (64, [1e-4] * 10 + [1e-5] * 20 + [1e-6] * 2),
    ],
)
def test_the_short_paper_recipe_is_the_first_epochs_of_each_stage(epochs, expected):
    recipe = recipe_for(Settings(recipe="paper_short", epochs=epochs), DIGITS)
    stages, length = recipe.phase_steps(64), len(expected)
    assert stages == [range(length), range(length, 2 * length)]
    for stage in stages:
        rates = [recipe.rate_at(step, stage, 2 * length) for step in stage]
        assert rates == pytest.approx(expected)


def test_the_one_stage_baseline_runs_the_schedule_once():
    assert paper(Settings(method="baseline", stages=1), DIGITS).phase_steps(64) == [range(100)]


@pytest.mark.parametrize("recipe", [fast, paper])
def test_every_method_gets_the_same_budget(recipe):
    first, *others = (recipe(Settings(method=method), DIGITS) for method in METHODS)
    assert others == [first, first]


def test_the_fast_recipe_does_not_mirror_digits_unless_told_to():
    assert fast(Settings(), DIGITS).phases[0].augmentation.mirror == "never"
    assert fast(Settings(mirror="yes"), DIGITS).phases[0].augmentation.mirror == "alternate"


@pytest.mark.parametrize(
    ("count", "arch", "rate"),
    [(300, None, 0.002), (25_000, "fast-8", 0.01), (90_000, None, 0.02), (300, "mlp", 0.02)],
)
def test_the_classifier_learns_more_slowly_from_fewer_images(count, arch, rate):
    dataset = replace(DIGITS, parts={"train": DIGITS.train.take(np.zeros(count, int))})
    recipe = fast(Settings(arch=arch, mirror="no"), dataset)
    assert recipe.optimizer_options["dense_rate"] == pytest.approx(rate)


@pytest.mark.parametrize(
    ("count", "options", "arch"),
    [
        (1999, {}, "fast-32"),
        (2000, {}, "fast-44x2"),
        (10_000, {"method": "random"}, "fast-44x2"),
        (10_001, {}, "fast-64"),
        (5000, {"method": "baseline"}, "fast-64"),
        (5000, {"groups": "2,2"}, "fast-64"),
        (5000, {"loss": "ldam"}, "fast-64"),
    ],
)
def test_a_pcann_of_little_data_has_two_populations(count, options, arch):
    train = Examples(np.zeros((count, 32, 32, 1), np.uint8), np.zeros(count, int))
    dataset = replace(DIGITS, parts={"train": train})
    assert fast(Settings(mirror="no", **options), dataset).arch == arch


def test_two_populations_cost_no_more_than_the_baseline():
    two, one = (models.build(arch, (32, 32, 3), 100) for arch in ("fast-44x2", "fast-64"))
    assert two.count_params() <= one.count_params()
    assert multiply_adds(two) <= multiply_adds(one)


FAST = fast(Settings(), DIGITS)


@given(st.integers(1, 30), st.integers(2, 3000))
def test_phases_cover_the_run_and_none_is_empty(epochs, examples):
    phases = replace(FAST, epochs=epochs, batch_size=64).phase_steps(examples)
    assert all(phases)
    total = max(-(-epochs * examples // 64), len(phases))
    assert [step for phase in phases for step in phase] == list(range(total))


@pytest.mark.parametrize(
    ("gpu", "fast_bfloat16", "work", "expected"),
    [
        (None, False, 1e14, Engine("float32", xla=True, winograd=True)),
        (None, False, 1e9, Engine("float32", xla=False, winograd=True)),
        (None, True, 1e14, Engine("bfloat16", xla=False, winograd=False)),
        ("a GPU", True, 1e14, Engine("bfloat16", xla=True, winograd=False)),
    ],
)
def test_bfloat16_and_xla_only_where_they_gain(gpu, fast_bfloat16, work, expected):
    hardware = {"gpu": gpu, "fast_bfloat16": fast_bfloat16}
    assert choose_engine(Settings(), hardware, work) == expected


@pytest.mark.parametrize(("redraws", "xla"), [(False, True), (True, False)])
def test_an_mlp_redraws_its_masks_without_xla(redraws, xla):
    settings = Settings(learning_rule="fixed_pred", iterate=True, redraw_dropout=redraws)
    model, hardware = models.build("mlp-8", (8, 8, 1), 10), {"gpu": None, "fast_bfloat16": False}
    assert engine_for(model, 1e12, settings, hardware).xla == xla
