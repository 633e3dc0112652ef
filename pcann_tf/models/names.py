"""Architecture names such as `wrn-16-8`, which can be checked without starting TensorFlow."""

import importlib
import re
from typing import Any

from pcann_tf.errors import InputError

# Name pattern -> the function, in this package, that takes the pattern's numbers as keywords.
ARCHITECTURES = {
    r"fast(-(?P<width>[1-9]\d*)(x(?P<populations>[1-9]\d*))?)?": "fast.build",
    r"wrn-(?P<depth>[1-9]\d*)-(?P<width>[1-9]\d*)": "wide_resnet.build",
    r"mlp(-(?P<width>[1-9]\d*))?": "chains.mlp",
    r"unit_mlp(-(?P<width>[1-9]\d*))?": "chains.unit_mlp",
    r"cnn": "chains.cnn",
}
BUILT_IN = "fast[-WIDTH[xPOPULATIONS]], wrn-DEPTH-WIDTH, mlp[-WIDTH], unit_mlp[-WIDTH], cnn"


def is_built_in(name: str) -> bool:
    """Whether the name is meant for one of ours, even if it is mistyped. Others are pretrained."""
    return re.fullmatch(r"(fast|wrn|mlp|unit_mlp|cnn)[-x\d]*", name.lower()) is not None


def blocks_per_stage(depth: int) -> int:
    if depth < 10 or (depth - 4) % 6:
        raise InputError(f"A Wide ResNet's depth is 6n + 4, such as 10, 16 or 28; got {depth}.")
    return (depth - 4) // 6


def parse_architecture(name: str) -> tuple[str, dict[str, int]]:
    for pattern, function in ARCHITECTURES.items():
        if match := re.fullmatch(pattern, name.lower()):
            numbers = {key: int(text) for key, text in match.groupdict().items() if text}
            if "depth" in numbers:
                blocks_per_stage(numbers["depth"])
            return function, numbers
    raise InputError(f"A built-in arch is one of {BUILT_IN}; got {name!r}.")


def population_count(name: str) -> int:
    return parse_architecture(name)[1].get("populations", 1) if is_built_in(name) else 1


def build(name: str, input_shape: tuple[int, ...], num_classes: int, images: Any = None) -> Any:
    """A new Keras model. `images`, a sample of the training set, sets its input normalisation."""
    path, numbers = parse_architecture(name)
    if len(input_shape) != 3 or min(input_shape) < 1:
        raise InputError(f"input_shape must be (height, width, channels); got {input_shape!r}.")
    if num_classes < 2:
        raise InputError(f"A classifier needs at least 2 classes; got {num_classes}.")
    module, function = path.split(".")
    make = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    return make(input_shape, num_classes, images, **numbers)
