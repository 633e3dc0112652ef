import numpy as np
import pytest
from scipy import stats

from pcann_tf.evaluation import statistics
from pcann_tf.evaluation.accuracy import calibration_error
from pcann_tf.evaluation.results import Difference, Row


@pytest.mark.parametrize(("hits", "count"), [(0, 7), (81, 263), (20, 20)])
def test_the_interval_is_wilsons(hits, count):
    score = statistics.share((np.arange(count) < hits).astype(float))
    expected = stats.binomtest(hits, count).proportion_ci(method="wilson")
    assert (score.value, score.count) == (hits / count, count)
    assert (score.low, score.high) == pytest.approx(tuple(expected))


def test_the_paired_test_counts_only_disagreements():
    first = [1] * 50 + [1] + [0] * 9 + [0] * 40
    second = [1] * 50 + [0] + [1] * 9 + [0] * 40
    row = statistics.of_images("", [first, second, first])
    assert [(gap.value, gap.p_value) for gap in row.differences] == [
        pytest.approx((0.08, 22 / 1024)),
        (0, 1),
    ]


def test_weights_give_the_mean_over_classes_and_a_wider_interval():
    outcomes, weights = np.array([1.0] * 90 + [0, 1] * 5), np.array([1 / 90] * 90 + [1 / 10] * 10)
    score = statistics.share(outcomes, weights)
    as_if_36 = statistics.share((np.arange(36) < 27).astype(float))
    assert (score.value, score.low, score.high) == pytest.approx(
        (0.75, as_if_36.low, as_if_36.high)
    )


def test_draws_get_students_t():
    values = np.array([[0.50, 0.54, 0.47, 0.52], [0.55, 0.56, 0.53, 0.58]])
    row = statistics.of_draws("", values, is_paired=True, step=0.001)
    assert row.differences[0].p_value == pytest.approx(stats.ttest_rel(*values).pvalue)
    interval = stats.ttest_1samp(values[0], 0).confidence_interval()
    assert (row.scores[0].low, row.scores[0].high) == pytest.approx(tuple(interval))


def test_one_image_more_in_every_draw_is_no_finding():
    row = statistics.of_draws("", np.array([[0.9] * 5, [1.0] * 5]), is_paired=True, step=0.1)
    assert row.differences[0].p_value > 0.3


def test_the_bootstrap_finds_the_error_of_a_mean():
    values = np.random.default_rng(0).random((2, 400))
    row = statistics.of_resamples("", lambda rows: values[:, rows].mean(axis=1), 400, seed=0)
    assert row.scores[0].high - row.scores[0].value == pytest.approx(1.96 / 12**0.5 / 20, rel=0.12)


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03, 0.005]).tolist() == [False, True, False, True]


def test_equal_models_raise_few_false_alarms():
    rng = np.random.default_rng(0)
    tables = [
        [statistics.of_images("", rng.random((2, 80)) < 0.6) for _ in range(5)] for _ in range(500)
    ]
    verdicts = [statistics.verdict(["a", "b"], rows) for rows in tables]
    assert verdicts.count("No difference from a exceeds the noise.") >= 475


def test_the_verdict_names_what_differs():
    gaps = {"blur": (0.031, 1e-4), "noise": (-0.2, 1e-9), "JPEG": (0.01, 0.4)}
    rows = [Row(label, [], [Difference(*gap)]) for label, gap in gaps.items()]
    assert statistics.verdict(["a", "b"], rows) == (
        "b is higher than a beyond the noise: blur (+3.1 points). "
        "b is lower than a beyond the noise: noise (-20.0 points). The rest is within the noise."
    )


def test_calibration_error():
    confidence, correct = np.array([0.9, 0.9, 0.5, 0.5, 1.0]), np.array([1, 0, 1, 1, 1])
    assert calibration_error(confidence, correct) == pytest.approx((0.8 + 1.0) / 5)
