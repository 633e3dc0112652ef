"""`pcann train`: check the request, read the data, and give the run a place on disk."""

import os
import re
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pcann_tf.data import loading
from pcann_tf.data.library_augmentation import parse_augment, require_libraries
from pcann_tf.data.listing import NO_DOMAINS
from pcann_tf.errors import InputError
from pcann_tf.files import (
    SAVED_MODELS,
    PathLike,
    check_name,
    require_writable,
    safe_name,
    scratch_folder,
)
from pcann_tf.pretrained.sources import open_source
from pcann_tf.publishing.card import Card
from pcann_tf.runtime import start_tensorflow
from pcann_tf.settings import Settings
from pcann_tf.training import workplace
from pcann_tf.training.recipes import recipe_for


@dataclass(frozen=True)
class TrainedModel:
    path: Path
    card: Card


def _default_name(settings: Settings) -> str:
    data = re.sub(r"^tfds:|\.(npz|csv|tsv|txt)$", "", settings.data, flags=re.IGNORECASE)
    domain = settings.domain if settings.domain != NO_DOMAINS else None
    changed = [
        value
        for key in ("loss", "learning_rule")
        if (value := getattr(settings, key)) != getattr(Settings, key)
    ]
    parts = (data, domain, settings.shortcut, *changed, settings.method)
    return safe_name("-".join(filter(None, parts)))


def train(
    data: Any = Settings.data,
    *,
    classes: Sequence[str] | None = None,
    name: str | None = None,
    out: PathLike | None = None,
    tensorboard: PathLike | None = None,
    quiet: bool = False,
    **options: Any,
) -> TrainedModel:
    """Train a classifier and save it. An interrupted call goes on when it is repeated.

    Args:
        data: a path or a name, as for `--data`; or `(x, y)` arrays or a `tf.data.Dataset`, alone,
            as a (train, test) pair, or in a mapping from "train", "validation" and "test".
        classes: names for the class numbers of those.
        name: the model's name. The default is DATA-METHOD.
        out: a new or empty folder. The default is saved_models/NAME/NEXT_VERSION.
        tensorboard: a folder to write TensorBoard logs in.
        quiet: show no progress.
        options: the fields of `pcann_tf.settings.Settings`.
    """
    started = time.monotonic()
    if isinstance(options.get("arch"), os.PathLike):
        options["arch"] = os.fspath(options["arch"])
    description, in_memory = loading.describe(data)
    settings = Settings(data=description, **options)
    if name is not None:
        check_name(name)
    target = workplace.free_target(out)
    logs = None if tensorboard is None else Path(tensorboard).expanduser().resolve()
    if logs and target and logs.is_relative_to(target):
        raise InputError(f"{out} must stay empty until the model is done; put the logs beside it.")

    for folder in filter(None, (target.parent if target else SAVED_MODELS, logs)):
        require_writable(folder)
    require_libraries(parse_augment(settings.augment))

    source = open_source(settings) if settings.is_pretrained else None
    size = source.image_size(settings.image_size) if source else None
    dataset = loading.load(settings, size, in_memory, classes)
    recipe = recipe_for(settings, dataset)
    # Names without their paths, because a card is made to be shared.
    settings = replace(settings, data=dataset.name)
    recipe = replace(recipe, arch=source.name) if source else recipe
    name = name or _default_name(settings)
    home = target.parent if target else SAVED_MODELS / name
    identity = [name, target and target.name, source and source.digest()]

    with workplace.unfinished(home, [identity, asdict(settings), asdict(recipe)], dataset) as work:
        start_tensorflow()
        from pcann_tf.training.devices import strategy_for
        from pcann_tf.training.run import Run

        with strategy_for(settings.devices).scope():
            run = Run(name, settings, recipe, dataset, source, work, started)
            run.train(logs, quiet)
        with scratch_folder(work) as finished:
            card = run.write(finished)
            return TrainedModel(workplace.place(finished, home, target), card)
