"""One run, from its first weights or its last checkpoint to the files of the finished model."""

import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import keras
import numpy as np

from pcann_tf import models, runtime
from pcann_tf.data.dataset import Dataset
from pcann_tf.data.frequencies import tail_metrics
from pcann_tf.data.images import PREPROCESSING
from pcann_tf.errors import InputError
from pcann_tf.files import flush_to_disk
from pcann_tf.graph.copying import copy_model
from pcann_tf.graph.tracing import multiply_adds
from pcann_tf.grouping.planning import groups_by_stage, plan
from pcann_tf.inference import Classifier
from pcann_tf.pretrained.adapting import classifier_for
from pcann_tf.pretrained.sources import Source
from pcann_tf.publishing import fingerprints
from pcann_tf.publishing.card import Card
from pcann_tf.publishing.saving import save_model
from pcann_tf.report.training import training_report
from pcann_tf.settings import Settings
from pcann_tf.training import checkpoint
from pcann_tf.training.criteria import criterion_for
from pcann_tf.training.progress import ProgressDisplay, TensorBoardLog
from pcann_tf.training.recipes import FEW_IMAGES, Recipe
from pcann_tf.training.step import engine_for, reserve_memory
from pcann_tf.training.trainer import Trainer

# Saving takes about a second, so short epochs do not each get a checkpoint. Long ones get several.
SECONDS_BETWEEN_CHECKPOINTS = 20.0
MOST_SECONDS_UNSAVED = 120.0
MOST_LISTED_CLASSES = 10


class Run:
    """`work` holds the checkpoints; `started` is when the command began, by `time.monotonic`."""

    def __init__(
        self,
        name: str,
        settings: Settings,
        recipe: Recipe,
        dataset: Dataset,
        source: Source | None,
        work: Path,
        started: float,
    ) -> None:
        self.name, self.work, self.hardware = name, work, runtime.describe_hardware()
        keras.utils.set_random_seed(settings.seed)
        if source:
            model = classifier_for(source, dataset, keep_statistics=not settings.splits_deep)
        else:
            shape, classes = dataset.image_shape, len(dataset.classes)
            model = models.build(recipe.arch, shape, classes, dataset.train.sample())
        criterion = criterion_for(settings.loss, dataset.train, recipe.label_smoothing)
        model = criterion.prepare(model)
        if settings.method != "baseline":  # refuse now, not mid-run
            plan(model, groups_by_stage(model, settings.group_counts), settings.start)
        engine = engine_for(model, recipe.epochs * len(dataset.train), settings, self.hardware)
        if engine.winograd:
            reserve_memory(model, recipe.batch_size)
        self.trainer = Trainer(settings, recipe, dataset, engine, criterion)
        self.state, earlier_seconds = checkpoint.load(work) or (
            checkpoint.RunState(copy_model(model, dtype=engine.dtype_policy)),
            0.0,
        )
        self.started = started - earlier_seconds

    def _introduction(self) -> Iterator[str]:
        recipe, dataset = self.trainer.recipe, self.trainer.dataset
        yield (
            f"{self.name}: {recipe.arch}, {recipe.epochs} epochs, {len(dataset.train):,} images of "
            f"{'x'.join(map(str, dataset.image_shape))} in {len(dataset.classes)} classes, "
            + ("mirrored too" if recipe.mirrors else "never mirrored")
        )
        sizes = zip(dataset.classes, self.trainer.criterion.counts, strict=True)
        listed = [f"{name} ({count:,})" for name, count in sizes]
        more = ["..."] * (len(listed) > MOST_LISTED_CLASSES)
        yield f"Classes: {', '.join(listed[:MOST_LISTED_CLASSES] + more)}"
        is_colour = dataset.image_shape[-1] == 3
        if is_colour and len(dataset.train) < FEW_IMAGES and not self.trainer.settings.arch:
            yield "With so few images, a pretrained start may do better: try --arch=cifar100-pcann."

    def train(self, tensorboard: Path | None, quiet: bool) -> None:
        state = self.state
        log = TensorBoardLog(tensorboard) if tensorboard else None
        last_saved = time.monotonic()
        with ProgressDisplay(self.trainer, state.step, quiet) as display:
            for line in self._introduction():
                display.say(line)
            if state.step:
                display.say(f"Going on from epoch {int(self.trainer.epoch_at(state.step))}.")
            for record in self.trainer.run(state):
                interval = SECONDS_BETWEEN_CHECKPOINTS if record else MOST_SECONDS_UNSAVED
                if time.monotonic() - last_saved >= interval:
                    last_saved = time.monotonic()
                    checkpoint.save(self.work, state, last_saved - self.started)
                if record and log:
                    log.write(state.step, record)
                display.update(state.step, record)

    def write(self, folder: Path) -> Card:
        """Score the final model, and write it with its card and its report."""
        dataset = self.trainer.dataset
        model = copy_model(self.state.model, dtype="float32")
        if not all(np.isfinite(weight).all() for weight in model.get_weights()):
            raise InputError(
                "The weights are not finite, so no model was saved. Try another --seed."
            )
        save_model(model, dataset.classes, folder)
        card = self._card(model)
        card.write(folder)
        fingerprints.write(folder, dataset.unmarked_train or dataset.train)
        page = training_report(card, self.state.history, dataset.train)
        (folder / "report.html").write_text(page, encoding="utf-8")
        flush_to_disk(folder)
        return card

    def _card(self, model: keras.Model) -> Card:
        trainer, classifier = self.trainer, Classifier(model)
        dataset, engine, recipe = trainer.dataset, trainer.engine, trainer.recipe
        counts, labels = trainer.criterion.counts.tolist(), dataset.test.labels
        correct = classifier.logits(dataset.test.images).argmax(axis=1) == labels
        metrics = {"accuracy": float(correct.mean())} | tail_metrics(counts, labels, correct)
        if dataset.validation:
            metrics["validation_accuracy"] = classifier.accuracy(dataset.validation)
        members = self.state.history.class_groups or [0] * len(dataset.classes)
        pairs = list(zip(dataset.classes, members, strict=True))
        chosen = {
            "arch": recipe.arch,
            "epochs": recipe.epochs,
            "mirror": "yes" if recipe.mirrors else "no",
            "precision": engine.precision,
            "xla": "yes" if engine.xla else "no",
        }
        return Card(
            name=self.name,
            classes=list(dataset.classes),
            groups=[[name for name, at in pairs if at == group] for group in sorted(set(members))],
            input_shape=list(dataset.image_shape),
            params=model.count_params(),
            multiply_adds=multiply_adds(model),
            metrics=metrics,
            train_seconds=round(time.monotonic() - self.started, 1),
            hardware=self.hardware,
            libraries=runtime.library_versions(),
            preprocessing=PREPROCESSING,
            image_counts={part: len(examples) for part, examples in dataset.parts.items()},
            split={part: dataset.identity(part) for part in dataset.parts},
            settings=asdict(trainer.settings) | chosen,
            recipe=asdict(recipe),
            class_counts=counts,
        )
