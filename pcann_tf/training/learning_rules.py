"""Backpropagation and predictive coding, as ways to turn a batch into gradients.

In the notation of docs/predictive-coding.md, a block f gives activations a. A belief v is kept as
its offset v - a, which float32 would otherwise lose beside a.
"""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from scipy import stats

from pcann_tf.graph.blocks import Block, Pass, blocks
from pcann_tf.graph.tracing import Trace, trace
from pcann_tf.grouping import trees
from pcann_tf.randomness import is_seed
from pcann_tf.settings import DEFAULT_STEP_SIZE, RuleSettings

Tensors = list[tf.Tensor]
# From a network's outputs to the number to lower, penalties included.
Objective = Callable[[Any], tf.Tensor]
each = tf.nest.map_structure


def block_factors(count: int, step_size: float, sweeps: int) -> np.ndarray:
    """FixedPred's gradient as a multiple of backpropagation's, from the first block to the last."""
    return stats.binom.sf(np.arange(count)[::-1] - 1, sweeps - 1, step_size)


def _scale_gradient(x: tf.Tensor, factor: float) -> tf.Tensor:
    return tf.custom_gradient(lambda x: (tf.identity(x), lambda upstream: factor * upstream))(x)


def _gradient(tape: tf.GradientTape, of: Any, sources: Any, upstream: Any = None) -> Tensors:
    return tape.gradient(of, sources, upstream, tf.UnconnectedGradients.ZERO)


class _Relaxation:
    """The sweeps of one batch. Lists have an entry for each block, which describes its output."""

    def __init__(self, rule: Rule, x: Tensors, passes: list[Pass], seeds: Any, loss: Any) -> None:
        self.chain, self.settings, self.step_size = rule.chain, rule.settings, rule.step_size
        self.a = list(map(Block.result, self.chain, passes, strict=True))
        self.below, self.passes, self.seeds, self.loss = [x, *self.a[:-1]], passes, seeds, loss
        # In a stateless scope, Keras's regularizers see only the weights that are given to it.
        self.penalised = [item for item in rule.network.trainable_weights if item.regularizer]
        self.is_strict = self.settings.learning_rule == "strict"

    def _predict(self, number: int, inputs: Tensors, draw: Any = 0, near: Any = None) -> Tensors:
        """With draw 0, dropout has the forward pass's masks. No statistic moves."""
        jump = tf.stack([draw, 0])
        seeds = [(variable, value + tf.cast(jump, value.dtype)) for variable, value in self.seeds]
        with keras.StatelessScope(seeds):
            return self.chain[number].result(self.chain[number].run(inputs, near))

    def _inputs(self, number: int, offsets: list[Tensors]) -> Tensors:
        moves = self.is_strict and number > 0
        return (
            each(tf.add, self.below[number], offsets[number - 1]) if moves else self.below[number]
        )

    def _error(self, number: int, predicted: Tensors, offsets: list[Tensors]) -> Tensors:
        if number < len(self.chain) - 1:
            if not self.is_strict:
                return each(tf.negative, offsets[number])
            return each(lambda f, a, u: (f - a) - u, predicted, self.a[number], offsets[number])
        outputs = each(tf.identity, predicted if self.is_strict else self.a[-1])
        scope = keras.StatelessScope([(weight, weight) for weight in self.penalised])
        with tf.GradientTape(watch_accessed_variables=False) as tape, scope:
            tape.watch(outputs)
            loss = self.loss(outputs)
        return _gradient(tape, loss, outputs)

    def _visit(self, number: int, offsets: list[Tensors], sweep: Any) -> tuple[Tensors, Tensors]:
        """A block's error, and that error carried back to its input."""
        inputs = self._inputs(number, offsets)
        draw = sweep + 1 if self.settings.redraw_dropout else 0
        near = self.passes[number] if self.is_strict else None
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(inputs)
            predicted = self._predict(number, inputs, draw, near)
        error = self._error(number, predicted, offsets)
        return error, _gradient(tape, predicted, inputs, error)

    def _sweep(self, sweep: Any, offsets: list[Tensors], _: Any) -> tuple[Any, ...]:
        # The first block's input never moves, and so neither does its prediction.
        errors, carried = [each(tf.negative, offsets[0])], []
        for number in range(1, len(self.chain)):

            def visit(number: int = number) -> tuple[Tensors, Tensors]:
                return self._visit(number, offsets, sweep)

            def idle(number: int = number) -> tuple[Tensors, Tensors]:
                return each(tf.zeros_like, (self.a[number], self.below[number]))

            # An error travels one block a sweep. Only FixedPred's iteration stays literal.
            depth = len(self.chain) - 1 - number
            waits = self.is_strict and depth > 0
            error, back = tf.cond(sweep >= depth, visit, idle) if waits else visit()
            errors.append(error)
            carried.append(back)
        moved = each(lambda u, e, b: u + self.step_size * (e - b), offsets, errors[:-1], carried)
        like = (self.a[:-1], self.a)
        return sweep + 1, *each(lambda y, a: tf.ensure_shape(y, a.shape), (moved, errors), like)

    def gradients(self, variables: Sequence[Any]) -> Tensors:
        zeros = each(tf.zeros_like, self.a)
        _, offsets, errors = tf.while_loop(
            lambda sweep, *_: sweep < self.settings.sweeps,
            self._sweep,
            (tf.constant(0), zeros[:-1], zeros),
            parallel_iterations=1,
        )
        with tf.GradientTape() as tape:
            predicted = [self._predict(n, self._inputs(n, offsets)) for n in range(len(errors))]
        return _gradient(tape, predicted, variables, errors)


class Rule:
    """A learning rule, applied to one network. `step_size` holds unless the settings have one."""

    def __init__(
        self, network: keras.Model, settings: RuleSettings, step_size: float = DEFAULT_STEP_SIZE
    ) -> None:
        self.network, self.settings = network, settings
        self.step_size = settings.step_size or step_size
        self.chain: list[Block] = []
        if settings.learning_rule != "backprop" or settings.block_rates:
            self.graph: Trace = trace(network)
            self.chain = blocks(self.graph, trees.leaf_logits(self.graph))
        self.factors = block_factors(len(self.chain), self.step_size, settings.sweeps)

    def _forward(self, x: Tensors, factors: np.ndarray) -> tuple[Tensors, list[Pass]]:
        """The outputs, and each block's pass. A block gets its factor times the true gradient."""
        passes = []
        for block, own, later in zip(self.chain, factors, [*factors[1:], 1.0], strict=True):
            ratio = float(own / later) if later else 0.0
            passes.append(block.run(x))
            x = [y if ratio == 1 else _scale_gradient(y, ratio) for y in block.result(passes[-1])]
        return x, passes

    def _packed(self, outputs: Tensors) -> Any:
        return keras.tree.pack_sequence_as(self.graph.output, outputs)

    def _flat(self, inputs: Any) -> Tensors:
        """As a Keras model takes them: by name or in order, and in any type."""
        values = self.graph.input
        if isinstance(inputs, dict):
            by_key = isinstance(values, dict)
            keys = sorted(values) if by_key else [v.name for v in keras.tree.flatten(values)]
            inputs = [inputs[key] for key in keys]
        flat = []
        for x, value in zip(keras.tree.flatten(inputs), self.chain[0].inputs, strict=True):
            x = tf.cast(x, value.dtype)
            flat.append(x[..., None] if x.shape.rank == len(value.shape) - 1 else x)
        return flat

    def __call__(self, inputs: Any, objective: Objective) -> tuple[tf.Tensor, Any, Tensors]:
        """The objective, the outputs, and a gradient for each of the trainable variables."""
        variables = [variable.value for variable in self.network.trainable_variables]
        if self.settings.iterates and len(self.chain) > 1:
            return self._iterate(self._flat(inputs), objective, variables)
        with tf.GradientTape() as tape:
            if self.settings.learning_rule == "fixed_pred":
                outputs = self._packed(self._forward(self._flat(inputs), self.factors)[0])
            else:
                outputs = self.network(inputs, training=True)
            value = objective(outputs)
        return value, outputs, _gradient(tape, value, variables)

    def _iterate(self, x: Tensors, objective: Objective, variables: Any) -> tuple[Any, Any, Any]:
        seeds = [
            (item, tf.identity(item.value)) for item in filter(is_seed, self.network.variables)
        ]
        with tf.GradientTape() as tape:
            outputs, passes = self._forward(x, np.ones(len(self.chain)))
            # What is left of the gradient is the penalties'.
            value = objective(self._packed(each(tf.stop_gradient, outputs)))
        of_penalties = tape.gradient(value, variables)
        relaxation = _Relaxation(self, x, passes, seeds, lambda y: objective(self._packed(y)))
        pairs = zip(relaxation.gradients(variables), of_penalties, strict=True)
        return value, self._packed(outputs), [g if p is None else tf.add(g, p) for g, p in pairs]

    def update(self, optimizer: keras.Optimizer, gradients: Tensors) -> None:
        """With `block_rates`, each block moves only its factor's share of the optimizer's step."""
        pairs = zip(self.chain, self.factors, strict=True) if self.settings.block_rates else ()
        before = [
            (variable, tf.identity(variable.value), float(factor))
            for block, factor in pairs
            for variable in block.variables
            if variable.trainable
        ]
        optimizer.apply(gradients, self.network.trainable_variables)
        for variable, old, factor in before:
            variable.assign(old + factor * (variable - old))
