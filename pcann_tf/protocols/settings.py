"""What a user can choose. The flags of `pcann incremental` and `fewshot` are made from this."""

import math
from dataclasses import dataclass, fields

from pcann_tf.errors import InputError
from pcann_tf.models.names import BUILT_IN, parse_architecture
from pcann_tf.options import listed, option, option_of, require_positive
from pcann_tf.settings import METHODS, SWITCH, DataSettings, RuleSettings, Settings

# Method -> the strength of its penalty, if it has one.
STRENGTHS = {
    "sgd": None,
    "sgd_f": None,
    "ewc": 250.0,
    "imm_mean": 1e-4,
    "imm_mode": 0.01,
    "lfl": 0.01,
    "lwf": 2.0,
}
MAX_TASKS = 1000


@dataclass(frozen=True)
class IncrementalSettings(RuleSettings, DataSettings):
    tasks: int = option(2, "How many tasks to divide the classes into.", whole=(2, MAX_TASKS))
    method: str = option("sgd", "How earlier tasks are protected.", choices=tuple(STRENGTHS))
    strength: float | None = option(None, "The weight of the penalty. Default: the method's.")
    loss: str = option_of(Settings, "loss")
    arch: str | None = option(None, f"{BUILT_IN}. Default: mlp, or cnn for colour images.")
    epochs: int = option(50, "The most epochs of each task.", whole=(1, math.inf))
    learning_rate: float = option(0.05, "The rate at the start of each task.")
    joint: bool = option(True, "Also train on all the tasks at once, as the upper bound.")

    def __post_init__(self) -> None:
        if self.method in METHODS:
            raise InputError(
                "Groups are learned from all the classes at once, and here classes come a task at "
                f"a time. method must be one of {', '.join(STRENGTHS)}."
            )
        super().__post_init__()
        require_positive("learning_rate", self.learning_rate)
        require_positive("strength", self.strength)
        if self.strength is not None and STRENGTHS[self.method] is None:
            raise InputError(f"method {self.method} has no penalty, and so no strength.")
        if self.loss == "balms":
            raise InputError("balms retrains on all the classes, and earlier tasks' data is gone.")
        if self.arch is not None:
            parse_architecture(self.arch)


@dataclass(frozen=True)
class FewShotSettings(RuleSettings):
    data: str = option_of(DataSettings, "data")
    domain: str | None = option_of(DataSettings, "domain")
    label: str | None = option_of(DataSettings, "label")
    seed: int = option_of(DataSettings, "seed")
    image_size: int | None = option_of(DataSettings, "image_size")
    skip_unreadable: bool = option_of(DataSettings, "skip_unreadable")
    ways: str | int | None = option(
        None, "Classes in a test episode: 5, or 5,20. Default: those of 5,10,20,30 that fit."
    )
    shots: int = option(1, "Labelled images of each class in an episode.", whole=(1, math.inf))
    train_ways: int = option(60, "The most classes in a training episode.", whole=(2, math.inf))
    epochs: int = option(100, "Epochs of training.", whole=(1, math.inf))
    episodes: int = option(100, "Training episodes in an epoch.", whole=(1, math.inf))
    test_episodes: int = option(1000, "Episodes in each test.", whole=(2, math.inf))
    learning_rate: float = option(1e-3, "Adam's rate, which halves after each fifth of the run.")
    rotations: str = option(
        "auto", "Whether quarter turns make new classes. auto: for Omniglot.", choices=SWITCH
    )

    @property
    def way_counts(self) -> list[int]:
        parts = listed(self.ways)
        if not all(part.isdecimal() and int(part) > 1 for part in parts):
            raise InputError(
                f"ways must be whole numbers from 2 up, such as 5,20; got {self.ways!r}."
            )
        return sorted({int(part) for part in parts})

    @property
    def data_settings(self) -> DataSettings:
        shared = {spec.name for spec in fields(DataSettings)} & {spec.name for spec in fields(self)}
        return DataSettings(**{name: getattr(self, name) for name in shared})

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("learning_rate", self.learning_rate)
        object.__setattr__(self, "ways", ",".join(map(str, self.way_counts)) or None)
