"""Dataclass fields that carry their own help and limits, so that flags can be made from them."""

import math
import os
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from pcann_tf.errors import InputError, require_choice


def option(default: Any, text: str, **limits: Any) -> Any:
    """`limits` may hold `choices`, or `whole`: the lowest and the highest whole number."""
    return field(default=default, metadata={"help": text, **limits})


def option_of(options: Any, name: str) -> Any:
    """The same field as another dataclass of options has."""
    (spec,) = (spec for spec in fields(options) if spec.name == name)
    return field(default=spec.default, metadata=spec.metadata)


def as_list(value: Any) -> list[Any]:
    """One item, a list, or text with commas between the items. An existing path is one item."""
    if isinstance(value, str) and not os.path.exists(os.path.expanduser(value)):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def listed(given: Any) -> list[str]:
    """The parts of a setting of numbers, as text. Empty parts stay, to be refused."""
    if given is None:
        return []
    parts = given if isinstance(given, list | tuple) else str(given).split(",")
    return [str(part).strip() for part in parts]


def require_positive(name: str, value: Any) -> None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise InputError(f"{name} must be a number above 0; got {value!r}.")


@dataclass(frozen=True)
class Options:
    """Checks the limits of its subclasses' fields."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            name, value = spec.name, getattr(self, spec.name)
            if value is None and spec.default is None:
                continue
            if "choices" in spec.metadata:
                require_choice(name, value, spec.metadata["choices"])
            if "whole" in spec.metadata:
                low, high = spec.metadata["whole"]
                if not isinstance(value, Integral) or not low <= value <= high:
                    span = f"from {low} " + ("up" if high == math.inf else f"to {high}")
                    raise InputError(f"{name} must be a whole number {span}; got {value!r}.")
            if isinstance(value, np.generic):  # NumPy's numbers are not JSON
                object.__setattr__(self, name, value.item())
