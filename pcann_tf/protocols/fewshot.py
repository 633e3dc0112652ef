"""Prototypical networks (Snell et al. 2017)."""

import time
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from pcann_tf import losses
from pcann_tf.evaluation import statistics
from pcann_tf.history import Epoch
from pcann_tf.inference import Classifier
from pcann_tf.models import chains
from pcann_tf.protocols.context import RunContext
from pcann_tf.protocols.episodes import Pool
from pcann_tf.protocols.results import EpisodeScore, FewShotResults
from pcann_tf.protocols.settings import FewShotSettings
from pcann_tf.training.checkpoint import RunState
from pcann_tf.training.step import Learner

TRAINING_QUERIES, TEST_QUERIES = 5, 15
VALIDATION_EPISODES, HALVINGS, LINES_IN_A_LOG = 100, 5, 20


def score_episode(embeddings: Any, shots: int) -> tuple[Any, Any]:
    """The loss and the accuracy. Each class has a row, whose first `shots` make its prototype."""
    ways, each, width = embeddings.shape
    prototypes = ops.mean(embeddings[:, :shots], axis=1)
    queries = ops.reshape(embeddings[:, shots:], (-1, width))
    # The negative squared distance, less the query's own length, which no softmax notices.
    logits = 2 * ops.matmul(queries, ops.transpose(prototypes)) - ops.sum(prototypes**2, axis=1)
    labels = np.repeat(np.arange(ways, dtype=np.int32), each - shots)
    hits = ops.cast(ops.equal(ops.argmax(logits, axis=1), labels), "float32")
    return losses.CrossEntropy()(labels, logits), ops.mean(hits)


# Never inside a training step: XLA would take the images for constants, and compile every step.
_traced_score = tf.function(score_episode, autograph=False)


@dataclass(frozen=True)
class FewShotRun:
    """`pools` and `classes` are keyed by "train", "validation" and "test"."""

    settings: FewShotSettings
    pools: dict[str, Pool]
    classes: dict[str, list[str]]
    is_ink: bool
    context: RunContext

    def _score(self, encoder: Classifier, part: str, ways: int, count: int) -> EpisodeScore:
        """Every call draws the same episodes, and embeds each of their images once."""
        pool, shots = self.pools[part], self.settings.shots
        queries = pool.queries(shots, TEST_QUERIES)
        rng = np.random.default_rng((self.settings.seed, 9, ways))
        episodes = np.array([pool.draw(ways, shots + queries, rng) for _ in range(count)])
        items, places = np.unique(episodes, return_inverse=True)  # `places` has their shape
        batches = np.array_split(items, -(-len(items) // encoder.batch_size))
        embeddings = np.concatenate([encoder.forward(pool.pixels(batch)) for batch in batches])
        found = np.array(
            [_traced_score(x, shots)[1] for x in map(embeddings.__getitem__, places)], float
        )
        (mean,) = statistics.of_draws("", found[None], is_paired=False, step=0.0).scores
        assert mean is not None
        return EpisodeScore(ways, shots, queries, count, mean.value, mean.low, mean.high)

    def _new_model(self) -> keras.Model:
        keras.utils.set_random_seed(self.settings.seed)
        return chains.encoder(self.pools["train"].examples.images.shape[1:], self.is_ink)

    def _train(self, state: RunState, encoder: Classifier) -> None:
        settings, pool, records = self.settings, self.pools["train"], state.history.epochs
        ways = min(settings.train_ways, len(pool.members))
        each = settings.shots + pool.queries(settings.shots, TRAINING_QUERIES)
        shape, total = (
            (ways * each, *state.model.input_shape[1:]),
            settings.epochs * settings.episodes,
        )
        validation_ways = min(*settings.way_counts, len(self.pools["validation"].members))

        def score(embeddings: Any) -> tuple[Any, Any]:
            return score_episode(ops.reshape(embeddings, (ways, each, -1)), settings.shots)

        optimizer = keras.optimizers.Adam(epsilon=1e-8)
        engine = self.context.engine(state.model, total * ways * each, settings)
        learner = Learner(state.model, optimizer, shape, score, engine, settings)
        if state.step:
            optimizer.set_weights(state.optimizer_values)
        state.optimizer_values, started, done = optimizer.variables, time.monotonic(), len(records)
        for epoch in range(done + 1, settings.epochs + 1):
            scores = []
            for step in range(state.step, epoch * settings.episodes):
                items = pool.draw(ways, each, np.random.default_rng((settings.seed, 8, step)))
                rate = settings.learning_rate / 2 ** (HALVINGS * step // total)
                images = pool.pixels(items).astype(np.float32)
                scores.append(learner.learn(settings.seed, step, rate, images))
            held = self._score(encoder, "validation", validation_ways, VALIDATION_EPISODES).accuracy
            # A tie goes to the longer training.
            if all(held >= (record.validation_accuracy or 0) for record in records):
                best = {f"best.{n}": weight for n, weight in enumerate(state.model.get_weights())}
                state.kept = best | {"best_epoch": np.array(epoch)}
            loss, accuracy = np.mean(scores, axis=0).tolist()
            records.append(Epoch(epoch, loss, accuracy, held))
            state.step = epoch * settings.episodes
            self.context.save(state)
            if (settings.epochs - epoch) % -(-settings.epochs // LINES_IN_A_LOG) == 0:
                left = (time.monotonic() - started) * (settings.epochs - epoch) / (epoch - done)
                self.context.say(
                    f"epoch {epoch}/{settings.epochs}  loss {loss:.3f}  validation {held:.1%}  "
                    f"{timedelta(seconds=round(left))} left"
                )

    def run(self) -> tuple[FewShotResults, keras.Model]:
        settings, state = self.settings, self.context.resume(self._new_model)
        model, encoder = state.model, Classifier(state.model)
        self._train(state, encoder)
        model.set_weights([state.kept[f"best.{n}"] for n in range(len(model.weights))])
        scores = [
            self._score(encoder, "test", n, settings.test_episodes) for n in settings.way_counts
        ]
        results = FewShotResults(
            classes=self.classes,
            scores=scores,
            validation_accuracy=[item.validation_accuracy or 0.0 for item in state.history.epochs],
            best_epoch=int(state.kept["best_epoch"]),
            settings=asdict(settings),
            **self.context.facts(),
        )
        return results, model
