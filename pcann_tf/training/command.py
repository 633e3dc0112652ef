"""`pcann train`: check the request, read the data, and give the run a place on disk."""

import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import filelock

from pcann_tf.data import loading
from pcann_tf.data.dataset import Dataset
from pcann_tf.data.library_augmentation import parse_augment, require_libraries
from pcann_tf.data.listing import NO_DOMAINS
from pcann_tf.errors import InputError
from pcann_tf.files import (
    SAVED_MODELS,
    SCRATCH_PREFIX,
    PathLike,
    check_name,
    move_if_free,
    move_to_next_version,
    require_empty,
    require_writable,
    safe_name,
    scratch_folder,
    versions,
)
from pcann_tf.pretrained.sources import open_source
from pcann_tf.publishing.card import Card
from pcann_tf.runtime import start_tensorflow
from pcann_tf.settings import Settings
from pcann_tf.training.recipes import Recipe, recipe_for


@dataclass(frozen=True)
class TrainedModel:
    path: Path
    card: Card


def _run_key(identity: list[Any], settings: Settings, recipe: Recipe, dataset: Dataset) -> str:
    digests = {part: examples.digest for part, examples in dataset.parts.items()}
    facts = json.dumps([identity, asdict(settings), asdict(recipe), dataset.classes, digests])
    return hashlib.sha256(facts.encode()).hexdigest()[:16]


@contextmanager
def _unfinished(folder: Path) -> Iterator[None]:
    """Own a run's hidden folder. It outlives a failure only if it holds a checkpoint."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / "lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"The same run is in progress in another process, in {folder}.") from None
    keep = False
    try:
        for leftover in folder.glob(f"{SCRATCH_PREFIX}*"):  # of a run that was killed as it saved
            shutil.rmtree(leftover)
        yield
    except BaseException as error:
        keep = bool(versions(folder))
        if not isinstance(error, InputError):  # which says itself what to do
            how = (
                "go on from the last checkpoint"
                if keep
                else "start again; it had no checkpoint yet"
            )
            error.add_note(f"Run the same command again to {how}.")
        raise
    finally:
        lock.release()
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)


def _place(finished: Path, home: Path, target: Path | None) -> Path:
    if target is None:
        return move_to_next_version(finished, home)
    if not move_if_free(finished, target):
        raise InputError(f"{target} was filled during training. Move it, and run this again.")
    return target


def _default_name(settings: Settings) -> str:
    data = re.sub(r"^tfds:|\.(npz|csv|tsv|txt)$", "", settings.data, flags=re.IGNORECASE)
    domain = settings.domain if settings.domain != NO_DOMAINS else None
    return safe_name("-".join(filter(None, (data, domain, settings.shortcut, settings.method))))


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
    target = None if out is None else Path(out).expanduser().resolve()
    if target:
        require_empty(target)
    if target and (target == Path.cwd() or target.is_mount()):
        raise InputError(f"A finished model cannot be renamed to {out}; name a folder inside it.")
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
    work = home / f".unfinished-{_run_key(identity, settings, recipe, dataset)}"

    with _unfinished(work):
        start_tensorflow()
        from pcann_tf.training.run import Run

        run = Run(name, settings, recipe, dataset, source, work, started)
        run.train(logs, quiet)
        with scratch_folder(work) as finished:
            card = run.write(finished)
            return TrainedModel(_place(finished, home, target), card)
