"""Opening what `--arch` names: a file, a zoo entry, a Keras application or a keras-hub preset."""

import difflib
import hashlib
import inspect
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pcann_tf import zoo
from pcann_tf.errors import InputError, first_line
from pcann_tf.files import versions
from pcann_tf.models.names import BUILT_IN
from pcann_tf.pretrained.preprocessing import CHOICES, NAMED, Preprocessing, parse_preprocessing
from pcann_tf.publishing import card
from pcann_tf.publishing.stored import StoredModel, has_no_card, load_keras
from pcann_tf.runtime import import_extra, start_tensorflow
from pcann_tf.settings import Settings

# Half the work of ImageNet's 224 pixels. Below it, features get clearly worse.
DEFAULT_SIDE = 160


@dataclass(frozen=True)
class Source:
    """`name` has no path in it, because it goes on the card. `None` stands for unknown."""

    name: str
    network: Any
    preprocessing: Preprocessing | None
    classes: list[str] | None = None

    def image_size(self, asked: int | None) -> tuple[int, int]:
        _, height, width, _ = self.network.inputs[0].shape
        return (asked, asked) if asked else (height or DEFAULT_SIDE, width or DEFAULT_SIDE)

    def digest(self) -> str:
        state = hashlib.sha256()
        for weight in self.network.weights:
            state.update(weight.numpy().tobytes())
        return state.hexdigest()


def _stored(stored: StoredModel[card.Card]) -> Source:
    return Source(stored.card.name, stored.load(), NAMED["raw"], stored.card.classes)


def _applications() -> dict[str, Any]:
    start_tensorflow()
    import keras

    return dict(inspect.getmembers(keras.applications, inspect.isfunction))


def _application(name: str, side: int) -> Source:
    build = _applications()[name]
    try:
        with warnings.catch_warnings(action="ignore"):  # on sizes that it was not trained at
            network = build(include_top=False, weights="imagenet", input_shape=(side, side, 3))
    except Exception as error:  # Keras reports a failed download as a bare Exception
        raise InputError(f"Cannot get {name} with ImageNet weights: {first_line(error)}") from error
    module: Any = inspect.getmodule(build)
    return Source(name, network, Preprocessing.of(module.preprocess_input))


def _preset(preset: str, name: str) -> Source:
    keras_hub = import_extra("keras_hub", "hub", f"{name!r}, taken for a keras-hub preset,")
    try:
        network = keras_hub.models.Backbone.from_preset(preset)
        converter = keras_hub.layers.ImageConverter.from_preset(preset)
    except Exception as error:  # each hub's client has errors of its own
        raise InputError(f"Cannot load the preset {name!r}: {first_line(error)}") from error
    if converter is None:
        return Source(name, network, None)
    scale = 1 if converter.scale is None else converter.scale
    offset = 0 if converter.offset is None else converter.offset
    return Source(name, network, Preprocessing.scaling(scale, offset))


def _find(arch: str, side: int) -> Source:
    if "://" in arch:
        return _preset(arch, arch)
    path = Path(arch).expanduser()
    if path.is_dir():
        has_card = (path / card.FILE_NAME).exists() or bool(versions(path))
        return _stored(zoo.find(path)) if has_card else _preset(str(path), path.resolve().name)
    if path.suffix.lower() == ".keras":
        if not path.exists():
            raise InputError(f"{arch} does not exist.")
        if has_no_card(path):
            return Source(path.name, load_keras(path), None)
        return _stored(zoo.find(path))
    if arch.partition("/")[0] in zoo.names():
        return _stored(zoo.find(arch))
    names = {name.lower(): name for name in _applications()}
    if arch.lower() in names:
        return _application(names[arch.lower()], side)
    if arch.isidentifier() and "_" in arch:  # as are keras-hub's own, such as resnet_18_imagenet
        return _preset(arch, arch)
    close = difflib.get_close_matches(arch, [*names.values(), *zoo.names()], n=1, cutoff=0.75)
    raise InputError(
        f"arch must be {BUILT_IN}, a keras.applications name, a keras-hub preset, a zoo name or a "
        f".keras file; got {arch!r}." + (f" Did you mean {close[0]!r}?" if close else "")
    )


def open_source(settings: Settings) -> Source:
    source = _find(settings.arch or "", settings.image_size or DEFAULT_SIDE)
    return with_preprocessing(source, settings.preprocessing)


def with_preprocessing(source: Source, stated: str | None) -> Source:
    """The source, once it is known to take images, and how."""
    inputs, outputs = (getattr(source.network, end, None) or [] for end in ("inputs", "outputs"))
    if len(inputs) != 1 or len(outputs) != 1 or inputs[0].shape[3:] not in ((1,), (3,)):
        raise InputError(
            f"{source.name} must be a Functional or Sequential model with one output, and one "
            "input of shape (height, width, 1 or 3)."
        )
    if source.preprocessing and stated:
        raise InputError(f"{source.name} brings its own preprocessing; leave out --preprocessing.")
    if source.preprocessing:
        return source
    if not stated:
        raise InputError(
            f"{source.name} does not say what pixels it expects. State it with --preprocessing: "
            f"{CHOICES}."
        )
    return replace(source, preprocessing=parse_preprocessing(stated))
