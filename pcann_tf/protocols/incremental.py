"""Learning tasks in turn, with the task known at test time (Serrà et al. 2018).

Each task's head is its columns of one classifier. The other columns are hidden from its loss, so
they get no gradient and send none into the trunk.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pcann_tf import losses, models
from pcann_tf.data.augmentation import Augmentation
from pcann_tf.data.batches import Batches
from pcann_tf.data.dataset import Dataset, Examples
from pcann_tf.inference import Classifier
from pcann_tf.models.chains import MIN_CNN_SIDE
from pcann_tf.protocols.context import RunContext
from pcann_tf.protocols.fisher import fisher
from pcann_tf.protocols.results import IncrementalResults, summarize
from pcann_tf.protocols.retention import METHODS, Method, with_features
from pcann_tf.protocols.settings import STRENGTHS, IncrementalSettings
from pcann_tf.training.checkpoint import RunState
from pcann_tf.training.criteria import criterion_for
from pcann_tf.training.step import Learner, classification

BATCH_SIZE, PATIENCE, RATE_DIVISOR = 64, 5, 3
# Training stops below this share of the first rate: 1e-4 against 0.05.
LOWEST_RATE = 1 / 500
HIDDEN_LOGIT = -1e9
EPOCHS_A_LINE = 5


def _of_classes(examples: Examples, classes: np.ndarray) -> Examples:
    return examples.take(np.flatnonzero(np.isin(examples.labels, classes)))


def _in_batches(examples: Examples) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for start in range(0, len(examples), BATCH_SIZE):
        rows = slice(start, start + BATCH_SIZE)
        yield examples.images[rows].astype(np.float32), examples.labels[rows]


def arch_for(settings: IncrementalSettings, dataset: Dataset) -> str:
    *sides, channels = dataset.image_shape
    return settings.arch or ("cnn" if channels == 3 and min(sides) >= MIN_CNN_SIDE else "mlp")


class IncrementalRun:
    def __init__(
        self,
        settings: IncrementalSettings,
        dataset: Dataset,
        tasks: list[np.ndarray],
        context: RunContext,
    ) -> None:
        strength = settings.strength or STRENGTHS[settings.method]
        self.settings = replace(settings, arch=arch_for(settings, dataset), strength=strength)
        self.dataset, self.tasks, self.context = dataset, tasks, context
        self.criterion = criterion_for(settings.loss, dataset.train, label_smoothing=0.0)
        task_of = np.repeat(np.arange(len(tasks)), list(map(len, tasks)))
        self._membership = np.equal.outer(task_of, np.arange(len(tasks))).astype(np.float32)

    def _new_model(self) -> keras.Model:
        keras.utils.set_random_seed(self.settings.seed)
        data, arch = self.dataset, str(self.settings.arch)
        return self.criterion.prepare(
            models.build(arch, data.image_shape, len(data.classes), data.train.sample())
        )

    def _own_head(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        is_heard = targets @ self._membership @ self._membership.T > 0
        return tf.where(is_heard, logits, HIDDEN_LOGIT)

    def _fisher(self, model: keras.Model, examples: Examples) -> list[np.ndarray]:
        cross_entropy = losses.CrossEntropy(reduction=None)

        def of_examples(logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
            targets = tf.one_hot(labels, logits.shape[-1])
            return cross_entropy(targets, self._own_head(logits, targets))

        return fisher(model, _in_batches(examples), of_examples)

    def _learn(self, method: Method, classes: np.ndarray, title: str) -> int:
        """Leave the model at its best validation objective. Returns the number of epochs."""
        settings, model, plain = self.settings, method.model, classification(self.criterion.loss)
        train, held = (_of_classes(self.dataset.parts[p], classes) for p in ("train", "validation"))
        recall = method.recall if method.earlier else lambda *_: ()

        def score(outputs: Any, targets: tf.Tensor, weights: tf.Tensor, *recalled: Any) -> Any:
            loss, accuracy = plain(self._own_head(outputs[0], targets), targets, weights)
            return loss + (method.penalty(*outputs, *recalled) if method.earlier else 0), accuracy

        network = with_features(model)

        @tf.function(autograph=False, reduce_retracing=True)
        def objective(images: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
            targets, ones = tf.one_hot(labels, len(self._membership)), tf.ones(tf.shape(labels))
            return score(network(images), targets, ones, *recall(images))[0]

        size = min(BATCH_SIZE, len(train))
        shape, steps = (size, *self.dataset.image_shape), math.ceil(len(train) / size)
        engine = self.context.engine(model, settings.epochs * len(train), settings)
        optimizer = keras.optimizers.SGD(global_clipnorm=method.clip)
        learner = Learner(network, optimizer, shape, score, engine, settings)
        batches, first = Batches(train, size, Augmentation(), settings.seed), settings.learning_rate
        rate, best, best_weights, waited = first, math.inf, model.get_weights(), 0
        for epoch in itertools.count(1):
            for step in range((epoch - 1) * steps, epoch * steps):
                progress, seed = step / (settings.epochs * steps), (settings.seed, 5, step)
                batch = self.criterion.batch(
                    *batches.get(step, (shape[1], shape[2])), progress, seed
                )
                learner.learn(settings.seed, step, rate, *batch, *recall(batch[0], True))
            value = sum(float(objective(x, y)) * len(y) for x, y in _in_batches(held)) / len(held)
            waited += 1
            if value < best:
                best, best_weights, waited = value, model.get_weights(), 0
            if waited == PATIENCE:
                rate, waited = rate / RATE_DIVISOR, 0
            if epoch % EPOCHS_A_LINE == 0:
                self.context.say(f"{title}  epoch {epoch}/{settings.epochs}  objective {value:.4f}")
            if epoch == settings.epochs or rate < LOWEST_RATE * first:
                break
        model.set_weights(best_weights)
        return epoch

    def _accuracies(self, model: keras.Model, count: int) -> list[float]:
        classifier, scores = Classifier(model), []
        for classes in self.tasks[:count]:
            test = _of_classes(self.dataset.test, classes)
            chosen = classes[classifier.logits(test.images)[:, classes].argmax(axis=1)]
            scores.append(float(np.mean(chosen == test.labels)))
        return scores

    def _learn_in_turn(self, state: RunState) -> None:
        model, count = state.model, len(self.tasks)
        for number in range(state.step, count):
            classes, title = self.tasks[number], f"task {number + 1}/{count}"
            strength = self.settings.strength or 0.0
            method = METHODS[self.settings.method](model, self.tasks[:number], strength, state.kept)
            state.kept[f"epochs.{number}"] = np.array(self._learn(method, classes, title))
            method.finish(partial(self._fisher, model, _of_classes(self.dataset.train, classes)))
            row = state.kept[f"accuracy.{number}"] = np.array(self._accuracies(model, number + 1))
            state.step += 1
            self.context.save(state)
            self.context.say(f"{title}  test accuracy {' '.join(f'{item:.1%}' for item in row)}")

    def run(self) -> tuple[IncrementalResults, keras.Model]:
        state, joint, numbers = self.context.resume(self._new_model), None, range(len(self.tasks))
        self._learn_in_turn(state)
        if self.settings.joint:
            model = self._new_model()
            self._learn(Method(model, [], 0.0, {}), np.concatenate(self.tasks), "joint")
            joint = self._accuracies(model, len(self.tasks))
        matrix = [state.kept[f"accuracy.{number}"].tolist() for number in numbers]
        results = IncrementalResults(
            tasks=[[self.dataset.classes[index] for index in task] for task in self.tasks],
            accuracy_matrix=matrix,
            epochs=[int(state.kept[f"epochs.{number}"]) for number in numbers],
            joint_accuracy=joint,
            joint_average_accuracy=float(np.mean(joint)) if joint else None,
            settings=asdict(self.settings),
            **summarize(matrix),
            **self.context.facts(),
        )
        return results, state.model
