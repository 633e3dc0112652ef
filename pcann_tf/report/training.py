"""`report.html` of a training run."""

import numpy as np
from PIL import Image

from pcann_tf.data.dataset import Examples
from pcann_tf.history import History
from pcann_tf.publishing.card import Card
from pcann_tf.publishing.readme import facts, training_command
from pcann_tf.report import figures, pages

THUMBNAILS = 60
THUMBNAIL_SIDE = 64


def _thumbnail(pixels: np.ndarray) -> str:
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return pages.address(image.save)


def training_report(card: Card, history: History, examples: Examples) -> str:
    each = np.clip(THUMBNAILS // len(card.classes), 1, 4)
    thumbnails = {
        name: [
            _thumbnail(examples.images[row]) for row in np.flatnonzero(examples.labels == c)[:each]
        ]
        for c, name in enumerate(card.classes)
    }
    return pages.render(
        "training.html",
        card=card,
        facts=facts(card),
        command=training_command(card),
        thumbnails=thumbnails,
        curves=pages.address(figures.learning_curves(history).savefig),
        kernels=pages.address(figures.kernels(history).savefig) if history.kernels else None,
    )
