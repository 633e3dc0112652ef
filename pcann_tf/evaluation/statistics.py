"""Intervals, tests between models, and what they add up to. Arrays have one row for each model."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import stats

from pcann_tf.evaluation.results import Difference, Row, Score

SIGNIFICANCE = 0.05
Z = stats.norm.isf(SIGNIFICANCE / 2)
RESAMPLES = 400
MOST_NAMED = 4


def _score(value: float, centre: float, margin: float, count: int) -> Score:
    low, high = np.clip([min(centre - margin, value), max(centre + margin, value)], 0, 1)
    return Score(float(value), float(low), float(high), count)


def share(outcomes: np.ndarray, weights: np.ndarray | None = None) -> Score:
    """The mean of outcomes from 0 to 1, with Wilson's interval at the effective sample size."""
    value = np.average(outcomes, weights=weights)
    size = len(outcomes) if weights is None else weights.sum() ** 2 / (weights**2).sum()
    margin = Z * np.sqrt(max(value * (1 - value), 0) * size + Z**2 / 4) / (size + Z**2)
    return _score(value, (value * size + Z**2 / 2) / (size + Z**2), margin, len(outcomes))


def _p_value(gap: float, error: float, distribution: Any = stats.norm) -> float:
    return float(2 * distribution.sf(abs(gap) / error)) if error > 1e-12 else float(abs(gap) < 1e-9)


def mcnemar(gaps: np.ndarray) -> float:
    """Exact where all the gaps between paired outcomes are of one size, and otherwise normal."""
    gaps = gaps[np.abs(gaps) > 1e-12]
    if len(gaps) and np.allclose(np.abs(gaps), abs(gaps[0])):
        return float(stats.binomtest(int((gaps > 0).sum()), len(gaps)).pvalue)
    return _p_value(gaps.sum(), np.linalg.norm(gaps).item())


def of_images(label: str, outcomes: Any, weights: np.ndarray | None = None, **place: Any) -> Row:
    """From each model's outcome on each of the same images."""
    outcomes = np.asarray(outcomes, float)
    if not outcomes.size:
        return Row(label, [None] * len(outcomes), **place)
    scores, scale = [share(row, weights) for row in outcomes], 1 if weights is None else weights
    differences = [
        Difference(score.value - scores[0].value, mcnemar(scale * (row - outcomes[0])))
        for score, row in zip(scores[1:], outcomes[1:], strict=True)
    ]
    return Row(label, list(scores), differences, **place)


def of_resamples(label: str, statistic: Callable[[np.ndarray], Any], count: int, seed: int) -> Row:
    """By a paired bootstrap. `statistic` gives each model's value on some of `count` images."""
    rng, values = np.random.default_rng(seed), np.asarray(statistic(np.arange(count)))
    drawn = np.array([statistic(rng.integers(count, size=count)) for _ in range(RESAMPLES)]).T
    scores = [_score(v, v, Z * np.nanstd(row), count) for v, row in zip(values, drawn, strict=True)]
    # No gap is known more finely than one image, even if every resample agrees.
    errors = np.maximum(np.nanstd(drawn[1:] - drawn[0], axis=1), 1 / count)
    gaps = zip((values[1:] - values[0]).tolist(), errors, strict=True)
    return Row(label, list(scores), [Difference(gap, _p_value(gap, error)) for gap, error in gaps])


def of_draws(label: str, values: np.ndarray, is_paired: bool, step: float, **place: Any) -> Row:
    """From each model's value in each random draw, by Student's t. Values come in steps of `step`.

    Unpaired draws get the cautious degrees of freedom of one sample.
    """
    count, means = values.shape[1], values.mean(axis=1)
    t, errors = stats.t(count - 1), values.std(axis=1, ddof=1) / np.sqrt(count)
    margins = t.isf(SIGNIFICANCE / 2) * errors
    scores = [
        _score(mean, mean, margin, count) for mean, margin in zip(means, margins, strict=True)
    ]
    paired = (values[1:] - values[0]).std(axis=1, ddof=1) / np.sqrt(count)
    spreads = np.maximum(paired if is_paired else np.hypot(errors[1:], errors[0]), step)
    gaps = zip((means[1:] - means[0]).tolist(), spreads, strict=True)
    differences = [Difference(gap, _p_value(gap, error, t)) for gap, error in gaps]
    return Row(label, list(scores), differences, **place)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Which are significant, with a 5% chance of any false alarm among them all."""
    order = np.argsort(p_values)
    passes = np.array(p_values)[order] <= SIGNIFICANCE / np.arange(len(order), 0, -1)
    return np.logical_and.accumulate(passes)[np.argsort(order)]


def _listed(found: list[tuple[str, float]]) -> str:
    found = sorted(found, key=lambda item: -abs(item[1]))
    named = "; ".join(f"{label} ({100 * gap:+.1f} points)" for label, gap in found[:MOST_NAMED])
    return named + (f"; and {len(found) - MOST_NAMED} more" if len(found) > MOST_NAMED else "")


def verdict(names: Sequence[str], rows: Sequence[Row]) -> str:
    cells = [(n, row.label, gap) for row in rows for n, gap in enumerate(row.differences, start=1)]
    if not cells:
        return ""
    is_real = holm([gap.p_value for *_, gap in cells])
    if not is_real.any():
        return f"No difference from {names[0]} exceeds the noise."
    sentences = []
    for number, name in enumerate(names):
        real = [
            (label, gap.value)
            for (n, label, gap), ok in zip(cells, is_real, strict=True)
            if ok and n == number
        ]
        for word, sign in (("higher", 1), ("lower", -1)):
            if found := [item for item in real if sign * item[1] > 0]:
                sentences.append(
                    f"{name} is {word} than {names[0]} beyond the noise: {_listed(found)}."
                )
    return " ".join(sentences + ([] if is_real.all() else ["The rest is within the noise."]))
