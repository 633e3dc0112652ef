"""The optimizers of the recipes. Each takes its learning rate from the trainer, step by step."""

import re
from typing import Any

import keras
from keras import ops

# Jordan's quintic iteration, which drives singular values toward 1 in a few steps.
QUINTIC = (3.4445, -4.7750, 2.0315)
QUINTIC_STEPS = 3
ADAM_DECAYS = (0.85, 0.99)
# The variables of the classifier, or of its leaves.
HEAD = re.compile(r"(^|/)classifier(_branch\d+)?/\w+$")


def orthogonalize(matrix: Any) -> Any:
    """Bring the singular values of a matrix close to 1, keeping its singular vectors.

    The iteration runs on the small Gram matrix, so the large matrix is multiplied only twice.
    """
    rows, columns = matrix.shape
    if rows < columns:
        return ops.transpose(orthogonalize(ops.transpose(matrix)))
    a, b, c = QUINTIC
    gram = ops.matmul(ops.transpose(matrix), matrix)
    bound = ops.norm(gram) + 1e-30  # at least the largest eigenvalue
    gram, identity = gram / bound, ops.eye(columns)
    total = None
    for step in range(QUINTIC_STEPS):
        factor = a * identity + b * gram + c * ops.matmul(gram, gram)
        total = factor if total is None else ops.matmul(total, factor)
        if step < QUINTIC_STEPS - 1:
            gram = ops.matmul(factor, ops.matmul(gram, factor))
    return ops.matmul(matrix, total * ops.rsqrt(bound))


def _norm(x: Any) -> Any:
    return ops.sqrt(ops.sum(ops.square(x)) + 1e-30)


class Muon(keras.Optimizer):
    """Orthogonalised momentum for convolution kernels, and Adam for everything else.

    A kernel keeps its norm and turns by about `learning_rate` radians a step, which stands in for
    weight decay; this suits kernels whose output is normalised. Adam's rate is `learning_rate`
    times `dense_rate` for dense kernels, and times `other_rate` for the rest.
    """

    def __init__(self, momentum: float, dense_rate: float, other_rate: float) -> None:
        super().__init__(learning_rate=0.0)
        self.momentum, self.dense_rate, self.other_rate = momentum, dense_rate, other_rate

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        slot = self.add_variable_from_reference
        self.means = [slot(v, "mean") for v in variables]
        self.squares: list[Any] = [None if v.ndim == 4 else slot(v, "square") for v in variables]
        self.rates = [self.dense_rate if v.name == "kernel" else self.other_rate for v in variables]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index = self._get_variable_index(variable)
        if self.squares[index] is None:
            self._turn(gradient, variable, self.means[index], learning_rate)
        else:
            self._adam(gradient, variable, index, learning_rate * self.rates[index])

    def _turn(self, gradient: Any, kernel: Any, velocity: Any, angle: Any) -> None:
        self.assign(velocity, self.momentum * velocity + gradient)
        lookahead = ops.reshape(gradient + self.momentum * velocity, (-1, kernel.shape[-1]))
        direction = ops.reshape(orthogonalize(lookahead), kernel.shape)
        norm = _norm(kernel)
        moved = kernel - direction * (angle * norm / _norm(direction))
        self.assign(kernel, moved * (norm / _norm(moved)))

    def _adam(self, gradient: Any, variable: Any, index: int, rate: Any) -> None:
        count = ops.cast(self.iterations + 1, "float32")
        moments = []
        for slot, value, decay in (
            (self.means[index], gradient, ADAM_DECAYS[0]),
            (self.squares[index], gradient**2, ADAM_DECAYS[1]),
        ):
            self.assign(slot, decay * slot + (1 - decay) * value)
            moments.append(slot / (1 - decay**count))
        self.assign_sub(variable, rate * moments[0] / (ops.sqrt(moments[1]) + 1e-9))


class _WithL2(keras.Optimizer):
    """An L2 term in the gradient, as in PyTorch; Keras's `weight_decay` is decoupled."""

    def __init__(self, l2: float, **options: Any) -> None:
        super().__init__(**options)
        self.l2 = l2

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        super().update_step(gradient + self.l2 * variable, variable, learning_rate)


class AdamL2(_WithL2, keras.optimizers.Adam):
    def __init__(self, l2: float) -> None:
        super().__init__(l2, epsilon=1e-8)


class SGDL2(_WithL2, keras.optimizers.SGD):
    pass


class FineTuningAdam(keras.optimizers.Adam):
    """Adam, with `classifier_rate` times the rate for the classifier, which has most to learn."""

    def __init__(self, classifier_rate: float) -> None:
        super().__init__(beta_2=0.99)
        self.classifier_rate = classifier_rate

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self.rates = [self.classifier_rate if HEAD.search(v.path) else 1.0 for v in variables]

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        rate = self.rates[self._get_variable_index(variable)]
        super().update_step(gradient, variable, learning_rate * rate)


OPTIMIZERS = {
    "muon": Muon,
    "adam_l2": AdamL2,
    "sgd_l2": SGDL2,
    "fine_tuning_adam": FineTuningAdam,
}
