"""Keras layers' random state, set from the step, so that a checkpoint need not hold it."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def is_seed(variable: Any) -> bool:
    return variable.name == "seed_generator_state"


def reseed(variables: Iterable[Any], rng: np.random.Generator) -> None:
    for variable in filter(is_seed, variables):
        variable.assign([rng.integers(2**31), 0])
