"""`pcann publish`: check a saved model and add it to a zoo."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pcann_tf import zoo as zoos
from pcann_tf.data import loading
from pcann_tf.errors import InputError
from pcann_tf.files import PathLike, check_name, move_if_free, next_version, scratch_folder
from pcann_tf.inference import Classifier
from pcann_tf.publishing import fingerprints, readme
from pcann_tf.publishing.card import AnyCard, Card
from pcann_tf.publishing.stored import MODEL_FILE, checksum, stored_at

# Another processor's rounding can flip the few images that lie on a boundary.
ACCURACY_TOLERANCE = 0.002
PROBE_SIDE = 8


def _check_portable(model: Any) -> None:
    from pcann_tf.graph.copying import is_stock, leaf_layers

    for layer in leaf_layers(model):
        if not is_stock(layer) or layer.compute_dtype != "float32":
            raise InputError(f"Layer {layer.name!r} is not a stock float32 Keras layer.")


def _check_same_answers(original: Any, reloaded: Any) -> None:
    shape = (side or PROBE_SIDE for side in original.input_shape[1:])
    probe = np.random.default_rng(0).uniform(0, 255, (4, *shape))
    expected, found = np.asarray(original(probe)), np.asarray(reloaded(probe))
    if not np.isfinite(expected).all():
        raise InputError("The model's outputs are not finite, so it was not published.")
    if not np.allclose(expected, found, atol=1e-5):
        raise InputError("The model answers differently once reloaded, so it was not published.")


def _check_accuracy(model: Any, card: AnyCard, data: Any) -> None:
    if not isinstance(card, Card):
        raise InputError(f"data is for checking a classifier, and {card.name} is a {card.kind}.")
    test = loading.in_classes_of(card, loading.load_as_trained(card, data)).test
    if test.digest != card.split["test"]["sha256"]:
        raise InputError("The test images of that data are not those that the card records.")
    measured, stated = Classifier(model).accuracy(test), card.metrics["accuracy"]
    if abs(measured - stated) > ACCURACY_TOLERANCE:
        raise InputError(f"The model scores {measured:.2%}, but its card says {stated:.2%}.")


def publish(
    model: PathLike,
    name: str | None = None,
    zoo: zoos.Folder = None,
    *,
    version: int | None = None,
    data: PathLike | None = None,
    notes: str | None = None,
) -> Path:
    """Add a model to a zoo as a new version, and return that version's folder.

    Args:
        model: the path of a saved model, or a zoo name.
        name: the entry's name. The default is the name on the model's card.
        zoo: the folder to publish in. The default is `$PCANN_ZOO`, or a checkout's `zoo`.
        version: the default is the next. An existing version is never replaced.
        data: the data it was trained on, to measure the card's accuracy again.
        notes: a paragraph for the card, such as the data's credit and terms.
    """
    source = zoos.find_kind(AnyCard, model)
    name = check_name(source.card.name if name is None else name)
    entry = zoos.folder_to_publish_in(zoo) / name
    version = next_version(entry) if version is None else version
    if version < 1:
        raise InputError(f"version must be a whole number from 1 up; got {version}.")
    target = entry / str(version)
    taken = InputError(f"{target} exists, and a published version is never replaced.")
    if target.exists():
        raise taken

    original = source.load()
    _check_portable(original)
    with scratch_folder(entry.parent) as scratch:
        original.save(scratch / MODEL_FILE)
        card = replace(
            source.card,
            name=name,
            version=version,
            sha256=checksum(scratch / MODEL_FILE),
            notes=notes or source.card.notes,
        )
        card.write(scratch)
        fingerprints.copy(source.folder, scratch)
        (scratch / "README.md").write_text(readme.render(card), encoding="utf-8")
        reloaded = stored_at(scratch, AnyCard).load()
        _check_same_answers(original, reloaded)
        if data is not None:
            _check_accuracy(reloaded, card, data)
        entry.mkdir(exist_ok=True)
        if not move_if_free(scratch, target):
            raise taken
    return target
