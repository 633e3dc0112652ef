"""SplitNet's three penalties (Kim et al. 2017).

An assignment is a (groups, units) matrix whose columns sum to 1. With `normalize=True` each
penalty is 1 at uniform assignments, the scale on which the default strengths make sense; with
`normalize=False` it is the raw sum that the paper prints.
"""

import math
from typing import Any

import keras
from keras import ops


class _GroupRegularizer(keras.Regularizer):
    default_strength: float

    def __init__(self, strength: float | None = None, normalize: bool = True) -> None:
        self.strength = self.default_strength if strength is None else float(strength)
        if not 0 <= self.strength < math.inf:
            raise ValueError(f"strength must be finite and not negative; got {strength!r}.")
        self.normalize = normalize

    def get_config(self) -> dict[str, Any]:
        return {"strength": self.strength, "normalize": self.normalize}


def _root(x: Any) -> Any:
    """A square root whose gradient at zero is zero, not infinite."""
    positive = x > 0
    return ops.where(positive, ops.sqrt(ops.where(positive, x, 1.0)), 0.0)


@keras.saving.register_keras_serializable("pcann_tf")
class GroupWeightRegularizer(_GroupRegularizer):
    """Equation 1: the row and column norms of the weights that join different groups.

    It needs the assignments `p` and `q` of the kernel's inputs and outputs, so it goes in the
    `group_regularizer` of a `GroupedDense` or `GroupedConv2D`, not in a `kernel_regularizer`.
    """

    default_strength = 1.0

    def __call__(self, kernel: Any, p: Any, q: Any) -> Any:
        *window, inputs, outputs = kernel.shape
        p, q = ops.convert_to_tensor(p), ops.convert_to_tensor(q)
        squares = ops.square(ops.cast(kernel, p.dtype))
        squares = ops.mean(ops.reshape(squares, (-1, inputs, outputs)), axis=0)
        rows = ops.sum((1 - p) * _root(ops.matmul(q**2, ops.transpose(squares))))
        columns = ops.sum((1 - q) * _root(ops.matmul(p**2, squares)))
        if not self.normalize:
            return self.strength * (rows + columns)
        groups, deviation = p.shape[0], (inputs * math.prod(window)) ** -0.5
        total = rows / (inputs * outputs**0.5) + columns / (outputs * inputs**0.5)
        return self.strength * total / (2 * deviation * max(groups - 1, 1) / groups)


@keras.saving.register_keras_serializable("pcann_tf")
class DisjointGroupRegularizer(_GroupRegularizer):
    """Equation 2, for one assignment: the overlap of each pair of groups."""

    default_strength = 2.0

    def __call__(self, assignment: Any) -> Any:
        groups, units = assignment.shape
        overlap = ops.sum(ops.triu(ops.matmul(assignment, ops.transpose(assignment)), k=1))
        uniform = units * max(groups - 1, 1) / (2 * groups)
        return self.strength * overlap / (uniform if self.normalize else 1)


@keras.saving.register_keras_serializable("pcann_tf")
class BalancedGroupRegularizer(_GroupRegularizer):
    """Equation 3, for one assignment: the squared size of each group."""

    default_strength = 10.0

    def __call__(self, assignment: Any) -> Any:
        groups, units = assignment.shape
        sizes = ops.sum(ops.square(ops.sum(assignment, axis=1)))
        return self.strength * sizes / (units**2 / groups if self.normalize else 1)
