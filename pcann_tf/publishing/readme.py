"""The model card as a page for people."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from pcann_tf.escaping import command_line, for_markdown
from pcann_tf.publishing.card import AnyCard, Card, DecoderCard
from pcann_tf.settings import Settings


def training_command(card: Card) -> str:
    defaults = asdict(Settings())
    changed = {key: value for key, value in card.settings.items() if value != defaults.get(key)}
    return command_line("train", changed)


def _making(card: AnyCard) -> dict[str, str]:
    hardware = card.hardware["gpu"] or f"{card.hardware['cores']} cores of {card.hardware['cpu']}"
    return {
        "Training time": f"{card.train_seconds:,.0f} seconds on {hardware}",
        "Libraries": ", ".join(f"{name} {version}" for name, version in card.libraries.items()),
    }


def tail_scores(card: Card) -> dict[str, str]:
    """What a card records where its training classes differ much in size."""
    return {
        key.replace("_shot", "-shot").replace("_", " ").capitalize(): f"{value:.2%}"
        for key, value in card.metrics.items()
        if key.endswith(("balanced_accuracy", "_shot_accuracy"))
    }


def facts(card: Card) -> dict[str, str]:
    settings = asdict(Settings()) | card.settings
    return {
        "Test accuracy": f"{card.metrics['accuracy']:.2%}, with no test-time augmentation",
        **tail_scores(card),
        "Method": f"{settings['method']}, {settings['recipe']} recipe",
        "Loss and learning rule": f"{settings['loss']}, {settings['learning_rule']}",
        "Input": f"{' x '.join(map(str, card.input_shape))}; {card.preprocessing['pixels']}",
        "Resizing": card.preprocessing["resize"],
        "Behind transparent pixels": card.preprocessing["transparent_background"],
        "Output": f"{len(card.classes)} logits, in the order of the classes in card.json",
        "Weights": f"{card.params:,}",
        "Multiply-adds an image": f"{card.multiply_adds:,}",
        **{
            f"Images, {part}": f"{count:,}, from {card.split[part]['origin']}"
            for part, count in card.image_counts.items()
        },
        **_making(card),
    }


def index(cards: Sequence[AnyCard]) -> list[list[str]]:
    """Headings, and a row for each entry of a zoo."""
    rows = [["name", "version", "accuracy", "classes", "groups", "input", "weights"]]
    for card in cards:
        cells = ["-"] * 4
        if isinstance(card, Card):
            accuracy, shape = f"{card.metrics['accuracy']:.2%}", map(str, card.input_shape)
            cells = [accuracy, str(len(card.classes)), str(len(card.groups)), "x".join(shape)]
        rows.append([card.name, str(card.version), *cells, f"{card.params:,}"])
    return rows


# What the model is; its facts; further sections; and the command that trains it.
Description = tuple[str, dict[str, str], list[str], str]


def _decoder(card: DecoderCard) -> Description:
    layer, network = (for_markdown(card.encoder[key]) for key in ("layer", "name"))
    summary = (
        f"It turns the {layer} features of {network} back into an image, for the texture test "
        "(AdaIN; Huang and Belongie 2017)."
    )
    rows = {
        "Input": f"feature maps of any size, with {card.input_shape[-1]} channels",
        "Output": "RGB pixels on the 0-255 scale, not clipped",
        "Reconstruction of test images": f"{card.metrics['psnr']:.1f} dB PSNR",
        "Weights": f"{card.params:,}",
    }
    flags = (f"--{key}={value}" for key, value in card.settings.items())
    command = shlex.join(["python", "scripts/train_decoder.py", *flags, "--out=decoder"])
    return summary, rows | _making(card), [], command


def _classifier(card: Card) -> Description:
    summary = (
        f"An image classifier trained on {for_markdown(card.settings['data'])}. It gives every "
        "image one of its classes, and its accuracy holds only for images like its test set."
    )
    groups = (
        f"{number}. {len(names)} classes: {for_markdown(', '.join(names))}"
        for number, names in enumerate(card.groups, start=1)
    )
    more = ["## Groups" if len(card.groups) > 1 else "## Classes", "\n".join(groups)]
    return summary, facts(card), more, training_command(card)


DESCRIBERS: dict[str, Callable[[Any], Description]] = {
    Card.kind: _classifier,
    DecoderCard.kind: _decoder,
}


def render(card: AnyCard) -> str:
    summary, rows, more, command = DESCRIBERS[card.kind](card)
    rows["SHA-256 of model.keras"] = str(card.sha256)
    sections = [
        f"# {for_markdown(card.name)}, version {card.version}",
        summary,
        for_markdown(card.notes or ""),
        "| Fact | Value |\n|---|---|\n"
        + "\n".join(f"| {k} | {for_markdown(v)} |" for k, v in rows.items()),
        "## Use",
        "It needs Keras 3 and nothing of pcann_tf.",
        '```python\nimport keras\n\nmodel = keras.models.load_model("model.keras")\n```',
        *more,
        "## Train it again",
        "    " + " ".join(command.splitlines()),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"
