"""What a user can choose about a training run. The flags of `pcann train` are made from this."""

import math
from dataclasses import dataclass
from numbers import Real

from pcann_tf.data.cues import CUES
from pcann_tf.data.library_augmentation import NAMES, parse_augment
from pcann_tf.data.subsets import parse_imbalance
from pcann_tf.errors import InputError
from pcann_tf.models.names import BUILT_IN, is_built_in, parse_architecture, population_count
from pcann_tf.options import Options, listed, option, require_positive
from pcann_tf.pretrained.preprocessing import CHOICES, parse_preprocessing

METHODS = ("pcann", "baseline", "random")
LOSSES = ("ce", "mixup", "focal", "cb_focal", "ldam", "balanced_softmax", "balms")
LEARNING_RULES = ("backprop", "fixed_pred", "strict")
SEEDINGS = ("similarity", "errors", "none")
SWITCH = ("auto", "yes", "no")
MAX_IMAGE_SIZE = 1024
DEFAULT_STEP_SIZE = 0.1
MAX_SWEEPS = 10_000
MAX_SEED = 2**31 - 1
CELEBA_SKEWED, CELEBA_SKEWED_SIDE = "celeba", 96
SHORTCUTS = (*CUES, CELEBA_SKEWED)


@dataclass(frozen=True)
class DataSettings(Options):
    """Which images a run trains on and is scored on."""

    data: str = option("digits", "A folder, a .csv, .npz or IDX file, digits, or tfds:NAME.")
    domain: str | None = option(None, "The domains to use, of data that has several; or all.")
    label: str | None = option(None, "The column, CelebA attribute or TFDS feature to learn.")
    seed: int = option(0, "Seeds weights, batches, subsets and hold-outs.", whole=(0, MAX_SEED))
    fraction: float = option(1.0, "The share of each class's training images to use.")
    imbalance: str | None = option(None, "Thin the classes to a long tail: power:GAMMA, exp:RATIO.")
    shortcut: str | None = option(
        None, "A cue that gives the class away in training.", choices=SHORTCUTS
    )
    validation: float = option(0.0, "The share of the training images to set aside for tuning.")
    image_size: int | None = option(
        None,
        "Resize to this square. Default: the images' size, up to 64, or a pretrained network's.",
        whole=(1, MAX_IMAGE_SIZE),
    )
    skip_unreadable: bool = option(False, "Leave out files that cannot be read.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.fraction, Real) or not 0 < self.fraction <= 1:
            raise InputError(f"fraction must be above 0 and at most 1; got {self.fraction!r}.")
        if not isinstance(self.validation, Real) or not 0 <= self.validation < 1:
            raise InputError(f"validation must be from 0 to below 1; got {self.validation!r}.")
        if not self.data:
            raise InputError("data is empty; give a folder of class folders, or digits.")
        if self.shortcut == CELEBA_SKEWED and self.image_size is None:
            object.__setattr__(self, "image_size", CELEBA_SKEWED_SIDE)
        if self.imbalance is not None:
            parse_imbalance(self.imbalance)


@dataclass(frozen=True)
class RuleSettings(Options):
    """How errors become gradients."""

    learning_rule: str = option(
        "backprop", "Backpropagation, or predictive coding.", choices=LEARNING_RULES
    )
    step_size: float | None = option(
        None, "How far beliefs move in a sweep. Default: 0.1; 0.5 for long_tail's fixed_pred."
    )
    sweeps: int = option(20, "How often beliefs move for each batch.", whole=(1, MAX_SWEEPS))
    iterate: bool = option(False, "Run fixed_pred's sweeps, in place of their closed form.")
    redraw_dropout: bool = option(False, "Run fixed_pred's sweeps with new dropout masks in each.")
    block_rates: bool = option(False, "A control: backprop, with fixed_pred's rate for each block.")

    @property
    def iterates(self) -> bool:
        return self.learning_rule == "strict" or self.iterate or self.redraw_dropout

    def __post_init__(self) -> None:
        super().__post_init__()
        size = self.step_size
        if size is not None and not (isinstance(size, Real) and 0 < float(size) <= 1):
            raise InputError(f"step_size must be above 0 and at most 1; got {size!r}.")
        needs = {"iterate": "fixed_pred", "redraw_dropout": "fixed_pred", "block_rates": "backprop"}
        for name, rule in needs.items():
            if getattr(self, name) and self.learning_rule != rule:
                raise InputError(f"{name} is a variant of learning_rule={rule}, and of no other.")
        has_sweeps = self.learning_rule != "backprop" or self.block_rates
        if not has_sweeps and (size is not None or self.sweeps != RuleSettings.sweeps):
            raise InputError("backprop has no beliefs, so step_size and sweeps mean nothing to it.")


@dataclass(frozen=True)
class Settings(RuleSettings, DataSettings):
    """`None` and "auto" leave a choice to the recipe, the data or the hardware."""

    method: str = option("pcann", "Learned groups, none, or random ones.", choices=METHODS)
    recipe: str = option(
        "fast", "How to train.", choices=("fast", "paper", "paper_short", "long_tail")
    )
    loss: str = option("ce", "What training lowers.", choices=LOSSES)
    learning_rate: float | None = option(None, "The highest rate. Default: the recipe's.")
    arch: str | None = option(
        None,
        f"{BUILT_IN}; or, to fine-tune, a keras.applications name, a keras-hub preset, a zoo name "
        "or a .keras file. Default: the recipe's.",
    )
    preprocessing: str | None = option(None, f"For a .keras file with no card: {CHOICES}.")
    groups: str | int = option(
        "2", "The classifier's groups, after those of any stages before it: 2, or 2,4,4."
    )
    start: str | None = option(None, "The first layer to split. Default: where groups begins.")
    epochs: int | None = option(
        None, "Epochs of all stages together. Default: the recipe's.", whole=(1, math.inf)
    )
    stages: int = option(2, "1 groups and learns at once, with no fine-tuning.", whole=(1, 2))
    seeding: str | None = option(
        None, "What the first groups come from. Default: the recipe's.", choices=SEEDINGS
    )
    view_bias: str | float | None = option(
        None, "How much of the other groups' errors a group ignores: 0.5, or by stage: 0.2,0.5,1."
    )
    mirror: str = option("auto", "Whether to train on mirror images too.", choices=SWITCH)
    augment: str | None = option(None, f"More augmentation, any of: {', '.join(NAMES)}.")
    precision: str = option(
        "auto", "The arithmetic of training.", choices=("auto", "float32", "bfloat16")
    )
    xla: str = option("auto", "Whether to compile the training step.", choices=SWITCH)
    devices: int = option(1, "How many GPUs share each batch.", whole=(1, math.inf))

    @property
    def is_pretrained(self) -> bool:
        return bool(self.arch) and not is_built_in(str(self.arch))

    @property
    def splits_deep(self) -> bool:
        return len(self.group_counts) > 1 or bool(self.start)

    @property
    def allows_populations(self) -> bool:
        return not self.splits_deep and self.loss != "ldam"

    @property
    def group_counts(self) -> list[int]:
        counts = [int(part) if part.isdecimal() else 0 for part in listed(self.groups)]
        if not counts or min(counts) < 1 or counts != sorted(counts):
            raise InputError(
                "groups must be a whole number from 1 up, or several that never fall, such as "
                f"2,4,4; got {self.groups!r}."
            )
        return counts

    @property
    def view_biases(self) -> list[float]:
        try:
            biases = list(map(float, listed(self.view_bias)))
        except ValueError:
            biases = [math.nan]
        are_shares = all(0 <= bias <= 1 for bias in biases)
        if not are_shares or len(biases) not in (0, 1, len(self.group_counts)):
            raise InputError(
                "view_bias must be a number from 0 to 1, or one for each count in groups; got "
                f"{self.view_bias!r}."
            )
        return biases

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("learning_rate", self.learning_rate)
        parse_augment(self.augment)
        if self.arch is not None and not self.is_pretrained:
            parse_architecture(self.arch)
        if self.preprocessing is not None:
            parse_preprocessing(self.preprocessing)
            if not self.is_pretrained:
                raise InputError("preprocessing is for a .keras file that is given as arch.")
        counts = self.group_counts
        groups = ",".join(map(str, counts)) if len(counts) > 1 else counts[0]
        object.__setattr__(self, "groups", groups)
        object.__setattr__(self, "view_bias", ",".join(map(str, self.view_biases)) or None)
        if self.method == "baseline" and (self.seeding or self.view_bias):
            raise InputError("The baseline has no groups, and so no seeding and no view_bias.")
        if self.method == "random" and self.seeding:
            raise InputError("method random draws its groups, and so takes no seeding.")
        if self.loss == "ldam" and self.method != "baseline" and self.splits_deep:
            raise InputError(
                "ldam's cosine classifier divides by the length of all the features, so only the "
                "classifier can be split; give groups one number, and no start."
            )
        if self.arch and population_count(self.arch) > 1 and not self.allows_populations:
            raise InputError(
                f"The populations of {self.arch} meet in a plain classifier, so they take neither "
                "a deep split nor the ldam loss."
            )
        if self.iterates and self.precision == "bfloat16":
            raise InputError("Beliefs move by less than bfloat16 can show; use float32.")
