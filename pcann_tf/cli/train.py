"""`pcann train`."""

import textwrap
from typing import Any

from absl import flags

from pcann_tf.cli import shared_flags
from pcann_tf.publishing.readme import tail_scores
from pcann_tf.settings import Settings
from pcann_tf.training.command import TrainedModel, train

OPERANDS = ""


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.from_options(Settings, values)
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
    lines += [f"{label}: {value}" for label, value in tail_scores(card).items()]
    for number, names in enumerate(card.groups if len(card.groups) > 1 else [], start=1):
        listing = f"Group {number}: {', '.join(names)}"
        lines.append(textwrap.fill(listing, 100, subsequent_indent="  ", break_on_hyphens=False))
    lines.append(f"Model: {result.path} ({card.params:,} weights, {card.train_seconds:,.0f} s)")
    lines.append(f"Report: {result.path / 'report.html'}")
    return "\n".join(lines)


def run(options: dict[str, Any], operands: list[str]) -> None:
    print(summary(train(**options)))
