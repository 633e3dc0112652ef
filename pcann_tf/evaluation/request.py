"""What a user can choose about an evaluation. The flags of `pcann evaluate` are made from this."""

import math
from dataclasses import dataclass
from pathlib import Path

from pcann_tf.data.cues import CUES
from pcann_tf.errors import InputError
from pcann_tf.options import Options, as_list, option
from pcann_tf.pretrained.preprocessing import CHOICES, parse_preprocessing
from pcann_tf.settings import MAX_IMAGE_SIZE, MAX_SEED
from pcann_tf.style.encoder import NAME as ENCODER


@dataclass(frozen=True)
class Choices(Options):
    """How to open the models and the data."""

    domain: str | None = option(None, "The domains of --data. Default: those trained on.")
    label: str | None = option(None, "The column, attribute or feature with the labels.")
    skip_unreadable: bool = option(False, "Leave out files that cannot be read.")
    classes: str | None = option(
        None, "For a .keras file with no card: its classes in order, or a file with one a line."
    )
    preprocessing: str | None = option(None, f"For a .keras file with no card: {CHOICES}.")
    image_size: int | None = option(
        None, "For a .keras file that takes any size.", whole=(1, MAX_IMAGE_SIZE)
    )
    seed: int = option(0, "Seeds every sample, noise and label draw.", whole=(0, MAX_SEED))
    images: int = option(6, "How many images to explain.", whole=(1, 32))
    shortcut: str | None = option(
        None, "A cue to plant in the test images. Default: the models' own.", choices=tuple(CUES)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.preprocessing is not None:
            parse_preprocessing(self.preprocessing)


@dataclass(frozen=True)
class Request(Choices):
    samples: int = option(1000, "Images in each sampled test.", whole=(1, math.inf))
    draws: int = option(5, "Draws of noise and of labels.", whole=(2, math.inf))
    ood_data: str | None = option(None, "Other data sets or domains. Default: corruptions.")
    ood_domain: str | None = option(None, "The domains of --ood_data. Default: all the others.")
    styles: str | None = option(None, "Style images, or folders of them. Default: generated.")
    cue_conflict: str | None = option(None, "The folder of Geirhos's cue-conflict stimuli.")
    encoder: str = option(ENCODER, "VGG-16: its name on Hugging Face, or a folder.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for path in (*as_list(self.styles), *as_list(self.cue_conflict)):
            if not Path(path).expanduser().exists():
                raise InputError(f"{path} does not exist.")
        if self.ood_domain and not self.ood_data:
            raise InputError("ood_domain chooses among the domains of --ood_data; give that too.")
