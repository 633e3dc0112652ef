"""Dataclass fields that carry their own help and limits, so that flags can be made from them."""

import math
from dataclasses import field, fields
from numbers import Integral
from typing import Any

from pcann_tf.errors import InputError, require_choice


def option(default: Any, text: str, **limits: Any) -> Any:
    """`limits` may hold `choices`, or `whole`: the lowest and the highest whole number."""
    return field(default=default, metadata={"help": text, **limits})


def check_options(options: Any) -> None:
    for spec in fields(options):
        name, value = spec.name, getattr(options, spec.name)
        if value is None and spec.default is None:
            continue
        if "choices" in spec.metadata:
            require_choice(name, value, spec.metadata["choices"])
        if "whole" in spec.metadata:
            low, high = spec.metadata["whole"]
            if not isinstance(value, Integral) or not low <= value <= high:
                span = f"from {low} " + ("up" if high == math.inf else f"to {high}")
                raise InputError(f"{name} must be a whole number {span}; got {value!r}.")
            object.__setattr__(options, name, int(value))  # NumPy's integers are not JSON
