"""Compression: how well a model's frozen features can fit random labels."""

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale

from pcann_tf.evaluation import statistics
from pcann_tf.evaluation.bench import BATCH_PIXELS, Bench, as_trained
from pcann_tf.evaluation.results import Findings
from pcann_tf.evaluation.samples import Sample
from pcann_tf.evaluation.subjects import Subject
from pcann_tf.grouping.trees import feature_extractor
from pcann_tf.inference import Classifier

HIDDEN = (400, 200)
# Given long enough, any features fit any labels, so several budgets are reported.
EPOCHS = (1, 2, 4, 8, 16)
BATCH_SIZE, SAMPLES_FACTOR = 128, 10


def features(subject: Subject, sample: Sample) -> np.ndarray:
    extractor = Classifier(feature_extractor(subject.graph, subject.leaves))
    batches = (as_trained(batch, subject) for batch in sample.batches(BATCH_PIXELS))
    return np.concatenate([extractor.logits(batch.pixels(subject)) for batch in batches])


def _fit_random_labels(inputs: np.ndarray, seed: int, draw: int) -> list[float]:
    rng = np.random.default_rng((seed, draw))
    labels = rng.permutation(len(inputs)) % 2
    # Given a number, it would shuffle alike in every epoch.
    state = np.random.RandomState(rng.integers(2**31))
    network = MLPClassifier(
        HIDDEN, alpha=0, batch_size=min(BATCH_SIZE, len(inputs)), random_state=state
    )
    accuracies = []
    for epoch in range(1, max(EPOCHS) + 1):
        network.partial_fit(inputs, labels, classes=[0, 1])
        accuracies += [network.score(inputs, labels)] if epoch in EPOCHS else []
    return accuracies


def measure(bench: Bench) -> Findings:
    request, fits, widths = bench.request, [], []
    sample, drawn = bench.training_images(SAMPLES_FACTOR * request.samples)
    for subject in bench.subjects:
        inputs = scale(features(subject, sample).astype(np.float64)).astype(np.float32)
        fits.append([_fit_random_labels(inputs, request.seed, n) for n in range(request.draws)])
        widths.append(inputs.shape[1])
    rows = [
        statistics.of_draws(f"after epoch {epoch}", values, True, 1 / len(sample), x=epoch)
        for epoch, values in zip(EPOCHS, np.array(fits).transpose(2, 0, 1), strict=True)
    ]
    method = (
        f"Training accuracy of a {HIDDEN[0]}-{HIDDEN[1]} MLP that fits random binary labels from "
        f"the frozen, standardised features of {drawn}, over {request.draws} draws of labels that "
        "the models share. Lower means more compression."
    )
    notes = [
        f"The models have {' and '.join(map(str, widths))} features, and more fit labels faster."
    ]
    look = {"chart": "lines", "x_label": "epochs", "y_label": "accuracy on random labels"}
    table = bench.table("compression", "Compression", method, rows, **look)
    return Findings([table], notes=notes if len(set(widths)) > 1 else [])
