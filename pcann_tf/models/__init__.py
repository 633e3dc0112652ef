"""Architectures: functional models of stock layers, from raw 0-255 pixels to logits."""

from pcann_tf.models.names import build

__all__ = ["build"]
