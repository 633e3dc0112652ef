"""Keras layers' random state, set from the step, so that a checkpoint need not hold it."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def is_seed(variable: Any) -> bool:
    return variable.name == "seed_generator_state"


def reseed(seeds: Iterable[Any], rng: np.random.Generator) -> None:
    for variable in seeds:
        variable.assign([rng.integers(2**31), 0])
