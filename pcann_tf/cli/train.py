"""`pcann train`."""

import textwrap
from dataclasses import fields
from typing import Any, get_args

from absl import flags

from pcann_tf.settings import Settings
from pcann_tf.training.command import TrainedModel, train

OPERANDS = ""
DEFINERS: dict[Any, Any] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_boolean,
}


def define_flags(values: flags.FlagValues) -> None:
    for field in fields(Settings):
        kind, *_ = get_args(field.type) or [field.type]
        text = field.metadata["help"]
        if "choices" in field.metadata:
            text += f" One of {', '.join(field.metadata['choices'])}."
        DEFINERS[kind](field.name, field.default, text, flag_values=values)
    flags.DEFINE_string("name", None, "The model's name. Default: DATA-METHOD.", values)
    flags.DEFINE_string("out", None, "A new folder. Default: saved_models/NAME/VERSION.", values)
    flags.DEFINE_string("tensorboard", None, "A folder to write TensorBoard logs in.", values)


def summary(result: TrainedModel) -> str:
    card = result.card
    scores = {
        "test": card.metrics["accuracy"],
        "validation": card.metrics.get("validation_accuracy"),
    }
    lines = [
        f"{part.capitalize()} accuracy: {score:.2%} on {card.image_counts[part]:,} images, from "
        f"{card.split[part]['origin']}"
        for part, score in scores.items()
        if score is not None
    ]
    for number, names in enumerate(card.groups if len(card.groups) > 1 else [], start=1):
        listing = f"Group {number}: {', '.join(names)}"
        lines.append(textwrap.fill(listing, 100, subsequent_indent="  ", break_on_hyphens=False))
    lines.append(f"Model: {result.path} ({card.params:,} weights, {card.train_seconds:,.0f} s)")
    lines.append(f"Report: {result.path / 'report.html'}")
    return "\n".join(lines)


def run(options: dict[str, Any], operands: list[str]) -> None:
    print(summary(train(**options)))
