"""What a run records about itself, for its report."""

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Epoch:
    """`loss` and `accuracy` are means over the epoch's augmented training batches."""

    epoch: float
    loss: float
    accuracy: float
    validation_accuracy: float | None


@dataclass
class History:
    epochs: list[Epoch] = field(default_factory=list)
    # "grouped" or "tree" -> the epoch at which the model took that form.
    changes: dict[str, float] = field(default_factory=dict)
    # The classifier's (features, classes) kernel as it was at each of those changes.
    kernels: dict[str, np.ndarray] = field(default_factory=dict)
    # The group of each feature and of each class, once the model is split.
    feature_groups: list[int] = field(default_factory=list)
    class_groups: list[int] = field(default_factory=list)

    def off_block_shares(self) -> dict[str, float]:
        """For each kernel, the share of its squared weight that joins different groups."""
        between = np.not_equal.outer(self.feature_groups, self.class_groups)
        return {
            form: float((kernel[between] ** 2).sum() / (kernel**2).sum())
            for form, kernel in self.kernels.items()
        }
