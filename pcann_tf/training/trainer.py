"""The one trainer: it takes a model through the phases of a recipe."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import keras
import numpy as np

from pcann_tf.data import subsets
from pcann_tf.data.batches import Batches
from pcann_tf.data.dataset import Dataset
from pcann_tf.graph.populations import apart, interleaved
from pcann_tf.grouping import transforms
from pcann_tf.grouping.assignments import hardened_ends
from pcann_tf.grouping.features import EXAMPLES_PER_CLASS
from pcann_tf.grouping.planning import find_classifier, groups_by_stage
from pcann_tf.history import Epoch
from pcann_tf.inference import Classifier
from pcann_tf.settings import Settings
from pcann_tf.training.checkpoint import RunState
from pcann_tf.training.criteria import Criterion
from pcann_tf.training.optimizers import OPTIMIZERS
from pcann_tf.training.recipes import Phase, Recipe
from pcann_tf.training.step import Engine, Learner, classification

FADING_SHARE = 0.5


@dataclass(frozen=True)
class Trainer:
    settings: Settings
    recipe: Recipe
    dataset: Dataset
    engine: Engine
    criterion: Criterion

    @property
    def plan(self) -> list[tuple[Phase, range]]:
        steps = self.recipe.phase_steps(len(self.dataset.train))
        return list(zip(self.recipe.phases, steps, strict=True))

    def epoch_at(self, step: int) -> float:
        return step * self.recipe.batch_size / len(self.dataset.train)

    def run(self, state: RunState) -> Iterator[Epoch | None]:
        """Advance `state` to the end, yielding after each step.

        A step that ends an epoch yields that epoch's record. `state` can be saved at any yield.
        """
        # Phases with one model and one image size share a step, which takes seconds to compile.
        learner_for = lru_cache(maxsize=1)(self._learner)
        for phase, steps in self.plan:
            if state.step == steps.start:
                self._take_form(state, phase.form)
            if state.step < steps.stop:
                learner = learner_for(state.model, self._image_size(phase))
                yield from self._run_phase(state, learner, phase, steps)
        self._take_form(state, "tree")
        self.criterion.finish(state.model, self.dataset.train, self.settings.seed)

    def _take_form(self, state: RunState, form: str) -> None:
        history = state.history
        if self.settings.method == "baseline" or form == "plain" or form in history.changes:
            return
        history.changes[form] = self.epoch_at(state.step)
        history.kernels[form] = find_classifier(state.model).get_weights()[0]
        if form == "grouped":
            state.model = self.group(state.model)
        else:
            features, classes = hardened_ends(find_classifier(state.model))
            history.feature_groups, history.class_groups = features.tolist(), classes.tolist()
            state.model = transforms.split(state.model)

    def group(self, model: keras.Model) -> keras.Model:
        seed, options = self.settings.seed, self.recipe.group_options
        if biases := self.settings.view_biases:
            options = options | {"view_bias": groups_by_stage(model, biases)}
        sizes = np.full(len(self.dataset.classes), EXAMPLES_PER_CLASS)
        sample = subsets.subset(self.dataset.train, sizes, seed)
        data = (sample.images, sample.labels)
        groups = groups_by_stage(model, self.settings.group_counts)
        return transforms.group(model, groups, self.settings.start, data, seed=seed, **options)

    def _fading_rate(self, step: int) -> float:
        """The share of the weights between groups that a one-stage run takes away after a step.

        It rises geometrically to all of them, so that the final split changes nothing.
        """
        first = next(steps.start for phase, steps in self.plan if phase.form == "grouped")
        length = max(FADING_SHARE * (self.plan[-1][1].stop - first), 1)
        return length ** min((step + 1 - first) / length - 1, 0)

    def _image_size(self, phase: Phase) -> tuple[int, int]:
        height, width, _ = self.dataset.image_shape
        return round(height * phase.scale), round(width * phase.scale)

    def _learner(self, model: keras.Model, size: tuple[int, int]) -> Learner:
        recipe, count = self.recipe, self.recipe.populations
        return Learner(
            apart(model, count) if count > 1 else model,
            OPTIMIZERS[recipe.optimizer](**recipe.optimizer_options),
            (count * recipe.batch_size, *size, self.dataset.image_shape[-1]),
            classification(self.criterion.loss),
            self.engine,
            self.settings,
            recipe.step_size,
        )

    def _run_phase(
        self, state: RunState, learner: Learner, phase: Phase, steps: range
    ) -> Iterator[Epoch | None]:
        recipe, total, seed = self.recipe, self.plan[-1][1].stop, self.settings.seed
        optimizer, size = learner.optimizer, self._image_size(phase)
        fresh = [np.zeros(slot.shape, slot.dtype) for slot in optimizer.variables]
        optimizer.set_weights(state.optimizer_values if state.step > steps.start else fresh)
        state.optimizer_values = optimizer.variables
        views = [
            Batches(self.dataset.train, recipe.batch_size, phase.augmentation, seed, view)
            for view in range(recipe.populations)
        ]
        classifier, validation = Classifier(state.model), self.dataset.validation

        for step in range(state.step, steps.stop):
            batches = (
                self.criterion.batch(*view.get(step, size), step / total, (seed, 5, step))
                for view in views
            )
            batch = map(interleaved, zip(*batches, strict=True))
            scores = learner.learn(seed, step, recipe.rate_at(step, steps, total), *batch)
            if self.settings.stages == 1 and "grouped" in state.history.changes:
                transforms.fade(state.model, self._fading_rate(step))
            state.step += 1
            state.scores.append(scores)
            if int(self.epoch_at(state.step)) == int(self.epoch_at(step)) and state.step < total:
                yield None
                continue
            loss, accuracy = np.mean(state.scores, axis=0).tolist()
            held_out = classifier.accuracy(validation) if validation else None
            state.history.epochs.append(Epoch(self.epoch_at(state.step), loss, accuracy, held_out))
            state.scores.clear()
            yield state.history.epochs[-1]
