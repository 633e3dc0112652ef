"""BALMS (Ren et al. 2020): retraining the classifier on batches from a learned class sampler."""

import math
from dataclasses import dataclass

import keras
import numpy as np
from scipy.special import exp1, expit, softmax

from pcann_tf.data import cache
from pcann_tf.data.dataset import Examples
from pcann_tf.data.stored import chunks
from pcann_tf.graph.copying import assign_by_name
from pcann_tf.graph.tracing import trace
from pcann_tf.grouping import trees
from pcann_tf.grouping.planning import find_classifier
from pcann_tf.inference import Classifier

BATCH_SIZE, RATE, MOMENTUM, DECAY = 512, 0.1, 0.9, 5e-4
EPOCHS, MIN_STEPS, MAX_STEPS = 90, 200, 2000
SAMPLER_RATE, SAMPLER_DECAYS = 0.01, (0.9, 0.999)
# The mean squared length of the features that those settings were made for.
FEATURE_ENERGY = 64
DRAWN_PER_CLASS = 8


@dataclass(frozen=True)
class Slots:
    """For each place in a batch: the winner's class and soft value, and the mass on each class."""

    labels: np.ndarray
    soft: np.ndarray
    mass: np.ndarray


def draw_slots(rates: np.ndarray, counts: np.ndarray, size: int, rng: np.random.Generator) -> Slots:
    """A Gumbel softmax over all the examples for each slot, in time that does not grow with them.

    The exponential of Gumbel noise is 1/E, for an exponential E. Each class's smallest few E are
    drawn in order, so the winner is exact; the others add their expected sum to the class's mass.
    """
    left = counts[:, None] - np.arange(DRAWN_PER_CLASS)
    gaps = rng.standard_exponential((size, *left.shape)) + 1e-12
    smallest = np.cumsum(gaps / np.maximum(left, 1), axis=-1)
    last, others = smallest[..., -1], np.maximum(counts - DRAWN_PER_CLASS, 0)
    totals = rates * (((left > 0) / smallest).sum(axis=-1) + others * np.exp(last) * exp1(last))
    best, whole = rates / smallest[..., 0], totals.sum(axis=1)
    return Slots(best.argmax(axis=1), best.max(axis=1) / whole, totals / whole[:, None])


def sampler_gradient(rates: np.ndarray, slots: Slots, effects: np.ndarray) -> np.ndarray:
    """For the logits of `rates`, given the meta loss's gradient for each slot's weight."""
    pulls = effects * slots.soft
    return (1 - rates) * (np.bincount(slots.labels, pulls, len(rates)) - pulls @ slots.mass)


def _logit_errors(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    errors = softmax(logits, axis=1)
    errors[np.arange(len(labels)), labels] -= 1
    return errors


def fit_classifier(
    features: np.ndarray, labels: np.ndarray, allowed: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """A kernel that is zero where `allowed` is false, and the classes' final sampling rates."""
    rng, counts = np.random.default_rng((seed, 6)), np.bincount(labels)
    by_class, firsts = np.argsort(labels, kind="stable"), np.cumsum(counts) - counts
    log_counts = np.log(counts).astype(np.float32)
    kernel, velocity = np.zeros((2, *allowed.shape), np.float32)
    logits, moments = np.zeros(len(counts)), np.zeros((2, len(counts)))
    decays = np.array(SAMPLER_DECAYS)[:, None]

    def examples_of(classes: np.ndarray) -> np.ndarray:
        return features[by_class[firsts[classes] + rng.integers(counts[classes])]]

    steps = min(max(EPOCHS * len(labels) // BATCH_SIZE, MIN_STEPS), MAX_STEPS)
    for step in range(steps):
        rate, rates = RATE * (1 + math.cos(math.pi * step / steps)) / 2, expit(logits)
        slots = draw_slots(rates, counts, BATCH_SIZE, rng)
        x = examples_of(slots.labels)
        errors = _logit_errors(x @ kernel + log_counts, slots.labels)
        velocity = MOMENTUM * velocity + allowed * (x.T @ errors) / BATCH_SIZE + DECAY * kernel
        # Every slot's weight has the value 1, so the look-ahead is also the real step.
        kernel = kernel - rate * velocity

        balanced = rng.integers(len(counts), size=BATCH_SIZE)
        meta_x = examples_of(balanced)
        meta = allowed * (meta_x.T @ _logit_errors(meta_x @ kernel, balanced)) / BATCH_SIZE
        effects = -rate / BATCH_SIZE * (errors * (x @ meta)).sum(axis=1)
        gradient = sampler_gradient(rates, slots, effects)
        moments = decays * moments + (1 - decays) * [gradient, gradient**2]
        mean, square = moments / (1 - decays ** (step + 1))
        logits -= SAMPLER_RATE * mean / (np.sqrt(square) + 1e-12)
    return kernel, expit(logits)


def _stored_features(
    extractor: Classifier, width: int, examples: Examples
) -> tuple[np.ndarray, float]:
    """On disk, scaled, and with a last column of ones for the biases; and that scale."""
    shape = (len(examples), width + 1)
    features, start, energy = (
        np.memmap(cache.temporary_file(), np.float32, "w+", shape=shape),
        0,
        0.0,
    )
    for images in chunks(examples.images):
        found = extractor.logits(images)
        features[start : start + len(found), :-1] = found
        start, energy = start + len(found), energy + float(np.square(found, dtype=float).sum())
    scale = math.sqrt(FEATURE_ENERGY * len(examples) / (energy + 1e-12))
    features[:, :-1] *= scale
    features[:, -1] = 1
    return np.asarray(features), scale


def retrain_classifier(model: keras.Model, examples: Examples, seed: int) -> None:
    """In place. A tree's leaves keep their own features and classes."""
    graph = trace(model)
    leaves = trees.leaves(graph, find_classifier(model))
    extractor = trees.feature_extractor(graph, leaves)
    features, scale = _stored_features(Classifier(extractor), extractor.output_shape[-1], examples)
    widths = [leaf.step.inputs[0].shape[-1] for leaf in leaves]
    rows = np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
    allowed = np.zeros((sum(widths) + 1, model.output_shape[-1]), bool)
    for leaf, own in zip(leaves, rows, strict=True):
        allowed[np.ix_(np.append(own, -1), np.array(leaf.classes))] = True
    kernel, _ = fit_classifier(features, examples.labels, allowed, seed)
    for leaf, own in zip(leaves, rows, strict=True):
        weights = {"kernel": scale * kernel[own][:, leaf.classes]}
        assign_by_name(leaf.step.layer, weights | {"bias": kernel[-1, leaf.classes]})
