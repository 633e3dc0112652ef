"""Flatness: training accuracy under Gaussian noise on the weights."""

import numpy as np

from pcann_tf.evaluation import statistics
from pcann_tf.evaluation.bench import Bench, as_trained
from pcann_tf.evaluation.results import Findings
from pcann_tf.evaluation.samples import Sample
from pcann_tf.evaluation.subjects import Subject

ABSOLUTE, RELATIVE = "absolute noise", "relative noise"
LEVELS = [
    *((ABSOLUTE, level) for level in (0.005, 0.01, 0.02, 0.04, 0.08)),
    *((RELATIVE, level) for level in (0.1, 0.2, 0.3, 0.5, 0.8)),
]


def _half(sample: Sample) -> int:
    return -(-len(sample) // 2)


def _under_noise(subject: Subject, sample: Sample, seed: int, draws: int) -> np.ndarray:
    """Accuracy at each level, in each draw. Each draw has its own noise and images."""
    variables = [v for v in subject.model.trainable_variables if "float" in v.dtype]
    weights, accuracies = [v.numpy() for v in variables], np.empty((len(LEVELS), draws))
    scales = [np.sqrt(np.mean(weight**2)) for weight in weights]
    try:
        for draw in range(draws):
            rng = np.random.default_rng((seed, draw))
            images = sample.take(np.sort(rng.permutation(len(sample))[: _half(sample)]))
            noises = [rng.standard_normal(weight.shape, np.float32) for weight in weights]
            for number, (kind, level) in enumerate(LEVELS):
                for variable, weight, scale, noise in zip(
                    variables, weights, scales, noises, strict=True
                ):
                    variable.assign(weight + level * (scale if kind == RELATIVE else 1) * noise)
                accuracies[number, draw] = images.correct([subject]).mean()
    finally:
        for variable, weight in zip(variables, weights, strict=True):
            variable.assign(weight)
    return accuracies


def measure(bench: Bench) -> Findings:
    (sample, drawn), request = bench.training_images(), bench.request
    clean, noisy = [], []
    for subject in bench.subjects:
        own = as_trained(sample, subject)
        clean.append(own.correct([subject])[0])
        noisy.append(_under_noise(subject, own, request.seed, request.draws))
    rows = [statistics.of_images("no noise", clean, x=0)]
    for (kind, level), values in zip(LEVELS, np.stack(noisy, axis=1), strict=True):
        label, place = f"{kind} {level}", {"panel": kind, "x": level}
        rows.append(statistics.of_draws(label, values, False, 1 / _half(sample), **place))
    method = (
        f"Top-1 accuracy on {drawn}, with Gaussian noise on the trainable weights, over "
        f"{request.draws} draws, each on a random half of them; a slower fall means a flatter "
        "minimum. Relative noise is a share of each tensor's root mean square, and so is the "
        "fairer one under batch normalisation."
    )
    look = {"chart": "lines", "x_label": "standard deviation", "y_label": "training accuracy"}
    return Findings([bench.table("flatness", "Flatness", method, rows, **look)])
