"""The model card as a page for people."""

import re
import shlex
from dataclasses import asdict

from pcann_tf.publishing.card import Card
from pcann_tf.settings import Settings


def _text(value: object) -> str:
    """Users' words, with nothing left that Markdown would act on."""
    return re.sub(r"([\\`*\[\]<>|#&~!$]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(str(value).split()))


def training_command(card: Card) -> str:
    defaults = asdict(Settings())
    changed = {key: value for key, value in card.settings.items() if value != defaults.get(key)}
    return shlex.join(["pcann", "train", *(f"--{key}={value}" for key, value in changed.items())])


def facts(card: Card) -> dict[str, str]:
    hardware = card.hardware["gpu"] or f"{card.hardware['cores']} cores of {card.hardware['cpu']}"
    return {
        "Test accuracy": f"{card.metrics['accuracy']:.2%}, with no test-time augmentation",
        "Method": f"{card.settings['method']}, {card.settings['recipe']} recipe",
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
        "Training time": f"{card.train_seconds:,.0f} seconds on {hardware}",
        "Libraries": ", ".join(f"{name} {version}" for name, version in card.libraries.items()),
    }


def render(card: Card) -> str:
    rows = facts(card) | {"SHA-256 of model.keras": card.sha256}
    groups = (
        f"{number}. {len(names)} classes: {_text(', '.join(names))}"
        for number, names in enumerate(card.groups, start=1)
    )
    sections = [
        f"# {_text(card.name)}, version {card.version}",
        f"An image classifier trained on {_text(card.settings['data'])}. It gives every image one "
        "of its classes, and its accuracy holds only for images like its test set.",
        _text(card.notes or ""),
        "| Fact | Value |\n|---|---|\n"
        + "\n".join(f"| {k} | {_text(v)} |" for k, v in rows.items()),
        "## Use",
        "It needs Keras 3 and nothing of pcann_tf.",
        '```python\nimport keras\n\nmodel = keras.models.load_model("model.keras")\n```',
        "## Groups" if len(card.groups) > 1 else "## Classes",
        "\n".join(groups),
        "## Train it again",
        "    " + " ".join(training_command(card).splitlines()),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"
