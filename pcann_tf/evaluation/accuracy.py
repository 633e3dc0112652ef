"""Accuracy: overall, balanced, by group and by class; and calibration."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from pcann_tf.data import frequencies
from pcann_tf.errors import InputError
from pcann_tf.evaluation import statistics
from pcann_tf.evaluation.bench import Bench
from pcann_tf.evaluation.results import Findings, Row, Table

TOP, BINS, MIN_IN_BIN = 5, 15, 10


def _bins(confidence: np.ndarray) -> np.ndarray:
    return np.minimum((confidence * BINS).astype(int), BINS - 1)


def calibration_error(confidence: np.ndarray, correct: np.ndarray) -> float:
    """The gap between confidence and accuracy in each bin, weighted by the bin's size."""
    return np.abs(np.bincount(_bins(confidence), confidence - correct)).sum() / len(correct)


def _calibration(bench: Bench, confidence: np.ndarray, correct: np.ndarray) -> Table:
    def errors(rows: np.ndarray) -> list[float]:
        return list(map(calibration_error, confidence[:, rows], correct[:, rows], strict=True))

    label = "expected calibration error"
    rows = [statistics.of_resamples(label, errors, correct.shape[1], bench.request.seed)]
    for number in range(BINS):
        inside = [
            hits[chosen] for hits, chosen in zip(correct, _bins(confidence) == number, strict=True)
        ]
        scores = [statistics.share(hits) if len(hits) >= MIN_IN_BIN else None for hits in inside]
        label = f"accuracy at confidence {number / BINS:.0%} to {(number + 1) / BINS:.0%}"
        rows += [Row(label, scores, x=(number + 0.5) / BINS)] if any(scores) else []
    chart = "reliability" if len(rows) > 1 else None
    method = (
        "The calibration error is the mean gap between accuracy and the top class's probability, "
        f"in {BINS} bins; lower is better."
    )
    method += f" Bins of {MIN_IN_BIN} images or more are drawn." if chart else ""
    return bench.table(
        "calibration", "Calibration", method, rows, chart=chart, x_label="confidence"
    )


def _by_group(bench: Bench, correct: np.ndarray) -> list[Table]:
    trees = [subject for subject in bench.subjects if len(subject.leaves) > 1]
    rows = [
        statistics.of_images(
            f"{tree.name}, " * (len(trees) > 1) + f"group {number}",
            correct[:, np.isin(bench.test.targets(tree), leaf.classes)],
        )
        for tree in trees
        for number, leaf in enumerate(tree.leaves, start=1)
    ]
    method = "Every model's top-1 accuracy on the classes of each leaf of the trees shown above."
    return [bench.table("groups", "Accuracy by group", method, rows)] if rows else []


def _by_frequency(bench: Bench, correct: np.ndarray, weights: np.ndarray) -> list[Row]:
    """Balanced accuracy on the classes that the first model had many or few images of."""
    first, rows = bench.subjects[0], []
    counts = first.card and first.card.class_counts
    for name, members in (frequencies.bands(counts) if counts else {}).items():
        inside = np.isin(bench.test.targets(first), members)
        rows.append(statistics.of_images(f"{name}-shot", correct[:, inside], weights[inside]))
    return rows


def measure(bench: Bench) -> Findings:
    test, scored = bench.test, []
    for subject in bench.subjects:
        logits, targets = test.logits(subject), test.targets(subject)[:, None]
        if not np.isfinite(logits).all():
            raise InputError(f"The outputs of {subject.name} are not finite.")
        # Of equal logits the first wins, as for argmax.
        ranking = np.argsort(-logits, axis=1, kind="stable")
        scored.append(((ranking == targets).argmax(axis=1), softmax(logits, axis=1).max(axis=1)))
    ranks, confidence = map(np.array, zip(*scored, strict=True))
    correct, sizes = ranks == 0, np.bincount(test.labels)

    rows = [statistics.of_images("top-1", correct)]
    if min(len(subject.classes) for subject in bench.subjects) > TOP:
        rows.append(statistics.of_images(f"top-{TOP}", ranks < TOP))
    rows.append(statistics.of_images("balanced", correct, 1 / sizes[test.labels]))
    rows += _by_frequency(bench, correct, 1 / sizes[test.labels])
    method = (
        f"Accuracy on all {len(test):,} test images. Balanced accuracy is the mean over classes."
    )
    overall = bench.table("accuracy", "Accuracy", method, rows)
    rows = [
        statistics.of_images(test.classes[number], correct[:, test.labels == number])
        for number in np.flatnonzero(sizes)
    ]
    by_class = bench.table("classes", "Accuracy by class", "Top-1 accuracy on each class.", rows)
    tables = [*_by_group(bench, correct), replace(by_class, chart=None)]
    return Findings([overall, *tables, _calibration(bench, confidence, correct)])
