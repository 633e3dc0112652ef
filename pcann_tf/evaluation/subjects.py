"""The models under test, however they were stored."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import keras
import numpy as np

from pcann_tf import zoo as zoos
from pcann_tf.data.layouts.tables import read_text
from pcann_tf.data.listing import canonical
from pcann_tf.errors import InputError
from pcann_tf.evaluation.request import Choices
from pcann_tf.evaluation.results import ModelFacts
from pcann_tf.graph.tracing import Trace, multiply_adds, trace
from pcann_tf.grouping import trees
from pcann_tf.grouping.planning import find_classifier
from pcann_tf.inference import Classifier
from pcann_tf.options import as_list
from pcann_tf.pretrained.adapting import pixels_to_logits
from pcann_tf.pretrained.sources import Source, with_preprocessing
from pcann_tf.publishing import fingerprints
from pcann_tf.publishing.card import Card
from pcann_tf.publishing.stored import has_no_card, load_keras

Shape = tuple[int, int, int]


def _class_key(name: str) -> str:
    """A WordNet id if the name has one; otherwise the name, whatever its case and separators."""
    wordnet = re.search(r"(?<![a-z\d])n\d{8}(?!\d)", name)
    return wordnet[0] if wordnet else re.sub(r"(?<=\w)[\s_-]+", " ", canonical(name).casefold())


@dataclass(frozen=True, eq=False)
class Subject:
    """`model` is a private, flat copy from raw pixels to logits. `seen` holds fingerprints."""

    name: str
    model: keras.Model
    classes: list[str]
    card: Card | None = None
    seen: np.ndarray | None = None

    @property
    def shape(self) -> Shape:
        return self.model.input_shape[1:]

    @property
    def shortcut(self) -> str | None:
        return self.card.settings.get("shortcut") if self.card else None

    @cached_property
    def classifier(self) -> Classifier:
        return Classifier(self.model)

    @cached_property
    def graph(self) -> Trace:
        return trace(self.model)

    @cached_property
    def leaves(self) -> list[trees.Leaf]:
        return trees.leaves(self.graph, find_classifier(self.model))

    def columns(self, names: Sequence[str]) -> np.ndarray:
        """The logit of each named class, or -1. A loose match counts only if it is the only one."""
        keys = [_class_key(name) for name in self.classes]
        counts, exact = Counter(keys), {name: number for number, name in enumerate(self.classes)}
        loose = {key: number for number, key in enumerate(keys) if counts[key] == 1}
        return np.array([exact.get(name, loose.get(_class_key(name), -1)) for name in names], int)

    def facts(self) -> ModelFacts:
        def named(node: Any) -> list[Any]:
            if isinstance(node, list):
                return [named(child) for child in node]
            return [self.classes[number] for number in self.leaves[node].classes]

        tree = named(trees.hierarchy(self.graph, self.leaves)) if len(self.leaves) > 1 else None
        weights, work = self.model.count_params(), multiply_adds(self.model)
        return ModelFacts(self.name, weights, work, list(self.shape), tree)


def _stated_classes(classes: Any) -> list[str]:
    names = as_list(classes)
    if len(names) == 1:
        lines = read_text(Path(names[0]).expanduser()).splitlines()
        names = [line for line in lines if line.strip()]
    names = [canonical(str(name).strip()) for name in names]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"classes names {repeated[0]!r} twice.")
    return names


def _without_card(name: str, network: Any, choices: Choices) -> Subject:
    source = with_preprocessing(Source(name, network, None), choices.preprocessing)
    if choices.classes is None:
        raise InputError(f"{name} has no card. Name its classes, in order, with --classes.")
    _, height, width, _ = network.inputs[0].shape
    size: Any = (height or choices.image_size, width or choices.image_size)
    if None in size:
        raise InputError(f"{name} takes images of any size. Choose one with --image_size.")
    model, classes = pixels_to_logits(source, size), _stated_classes(choices.classes)
    if model.output_shape[1:] != (len(classes),):
        raise InputError(
            f"{name} has outputs of shape {model.output_shape[1:]}, but {len(classes)} classes "
            "are named."
        )
    return Subject(name, model, classes)


def _open(model: Any, choices: Choices, zoo: zoos.Folder) -> Subject:
    if isinstance(model, keras.Model):
        return _without_card(model.name, model, choices)
    path = Path(model).expanduser()
    if path.exists() and has_no_card(path):
        return _without_card(path.stem, load_keras(path), choices)
    stored = zoos.find(model, zoo)
    card = stored.card
    return Subject(card.name, stored.load(), card.classes, card, fingerprints.read(stored.folder))


def _distinct(names: list[str], models: list[Any]) -> list[str]:
    """Namesakes get as much of their paths as tells them apart, or else their places."""
    paths = [Path(m).parts if isinstance(m, str | os.PathLike) else () for m in models]
    endings = [["/".join(parts[-depth:]) for parts in paths] for depth in (1, 2)]
    for marks in (*endings, [str(number + 1) for number in range(len(names))]):
        marked = [
            f"{name} ({mark})" if names.count(name) > 1 else name
            for name, mark in zip(names, marks, strict=True)
        ]
        if len(set(marked)) == len(marked):
            break
    return marked


def open_subjects(models: Any, choices: Choices, zoo: zoos.Folder) -> list[Subject]:
    models = as_list(models)
    subjects = [_open(model, choices, zoo) for model in models]
    if not subjects:
        raise InputError("Name at least one model.")
    stated = [
        key
        for key in ("classes", "preprocessing", "image_size")
        if getattr(choices, key) is not None
    ]
    if stated and all(subject.card for subject in subjects):
        raise InputError(f"{stated[0]} is for a .keras file with no card; leave it out.")
    names = _distinct([subject.name for subject in subjects], models)
    return [replace(subject, name=name) for subject, name in zip(subjects, names, strict=True)]
