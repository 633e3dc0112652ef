"""How training images are varied. `batches` applies it."""

from dataclasses import dataclass

MID_GREY = 127.5


@dataclass(frozen=True)
class Augmentation:
    """`shift` is in pixels. `zoom` is the most cropped from a side, and `jitter` the most that
    brightness and contrast change, both as shares.

    `mirror` is "never", "random", or "alternate": each image in every second epoch. `layers` names
    those of `library_augmentation` to apply after all that.
    """

    shift: int = 0
    mirror: str = "never"
    zoom: float = 0.0
    jitter: float = 0.0
    layers: tuple[str, ...] = ()
