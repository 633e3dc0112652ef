"""What a reader finds: labelled images, not yet decoded, by the part that they belong to."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from pcann_tf.errors import InputError

PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
ALL_DOMAINS, NO_DOMAINS = "all", "none"

# Images of shape (N, H, W, C), and the class name of each.
Batch = tuple[np.ndarray, Sequence[str]]


@dataclass(frozen=True)
class Files:
    """`origin` says where they come from, for the card."""

    origin: str
    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)

    def add(self, paths: Sequence[str], label: str) -> None:
        self.paths.extend(paths)
        self.labels.extend([label] * len(paths))


@dataclass(frozen=True)
class Stream:
    """`batches` starts again at each call, in the same order if `is_ordered`."""

    origin: str
    batches: Callable[[], Iterator[Batch]]
    is_ordered: bool = True


@dataclass(frozen=True)
class Listing:
    """`parts` is keyed by "train", "validation" and "test". `order` may rank the class names."""

    parts: dict[str, Files] | dict[str, Stream]
    order: Sequence[str] = ()


def part_among(words: Iterable[str]) -> str | None:
    return next((PART_NAMES[word] for word in words if word in PART_NAMES), None)


def canonical(text: str) -> str:
    """macOS and other systems spell accents with different code points."""
    return unicodedata.normalize("NFC", text)


def choose_domains(domain: str | None, available: Sequence[str]) -> list[str]:
    """The domains that `--domain` names: one, several with commas between, or all."""
    known = {canonical(name): name for name in available}
    if domain is None and len(known) == 1:
        return list(available)
    text = canonical(domain or "")
    asked = [text] if text in known else [name.strip() for name in text.split(",")]
    if set(asked) <= set(known):
        return [known[name] for name in sorted(set(asked))]
    if domain == ALL_DOMAINS:
        return list(available)
    raise InputError(
        f"--domain must be {ALL_DOMAINS}, or one or more of {', '.join(available)}; got {domain!r}."
    )
