"""A network as a chain of blocks, between which predictive coding keeps its beliefs.

A block is a weighted layer with all that follows it up to the next. Where paths run side by side,
as in a residual block, they stay in one block; a tree's branches, and populations, are each
divided alike.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from pcann_tf.graph.populations import population_features
from pcann_tf.graph.tracing import Step, Trace, Value, run_steps, values_in

# Every tensor that a block computed, and the mask of each dropout step.
Pass = dict[Value | Step, Any]


def _dropout_mask(step: Step, x: Any) -> Any:
    tensors = {step.inputs[0]: ops.ones_like(x)}
    run_steps([step], tensors, training=True)
    return tensors[step.output]


@dataclass(frozen=True, eq=False)
class Block:
    inputs: list[Value]
    steps: list[Step]
    outputs: list[Value]

    def run(self, inputs: Sequence[Any], near: Pass | None = None) -> Pass:
        """The training pass.

        Given a pass on nearly the same inputs, dropout reuses its masks, which are slow to draw.
        And a lowered convolution computes only its change from there. Winograd's rounding is then
        a share of that change, and does not drown it.
        """
        tensors: dict[Any, Any] = dict(zip(self.inputs, inputs, strict=True))
        for step in self.steps:
            if near and (linear_part := getattr(step.layer, "linear_part", None)):
                (x,) = step.inputs
                tensors[step.output] = near[step.output] + linear_part(tensors[x] - near[x])
            elif type(step.layer) is keras.layers.Dropout:
                (x,) = step.inputs
                tensors[step] = near[step] if near else _dropout_mask(step, tensors[x])
                tensors[step.output] = tensors[step] * ops.cast(tensors[x], tensors[step].dtype)
            else:
                run_steps([step], tensors, training=True)
        return tensors

    def result(self, tensors: Pass) -> list[Any]:
        return [tensors[value] for value in self.outputs]

    @property
    def variables(self) -> list[keras.Variable]:
        return [item for step in self.steps for item in getattr(step.layer, "variables", [])]


def _is_weighted(step: Step) -> bool:
    return any(weight.ndim > 1 for weight in getattr(step.layer, "trainable_weights", []))


def _segments(steps: Sequence[Step], kept: Sequence[Value]) -> list[list[Step]]:
    """The steps, cut wherever one value is all that later steps need. `kept` are needed last."""
    uses = Counter([*kept, *(value for step in steps for value in step.inputs)])
    live = set(uses) - {value for step in steps for value in values_in(step.output)}
    segments: list[list[Step]] = [[]]
    for step in steps:
        segments[-1].append(step)
        uses.subtract(step.inputs)
        live = {value for value in (*live, *values_in(step.output)) if uses[value]}
        if len(live) == 1:
            segments.append([])
    return list(filter(None, segments))


def _depths(steps: Sequence[Step], kept: Sequence[Value]) -> dict[Step, int]:
    """For each step, how many blocks follow its own."""
    segments = _segments(steps, kept)
    starts = [any(map(_is_weighted, segment)) for segment in segments]
    # The paper counts an embedding's final Flatten as a block.
    starts[-1] |= isinstance(steps[-1].layer, keras.layers.Flatten)
    deepest = max(sum(starts) - 1, 0)
    return {
        step: min(sum(starts[index + 1 :]), deepest)
        for index, segment in enumerate(segments)
        for step in segment
    }


def blocks(graph: Trace, leaves: Sequence[Value] = ()) -> list[Block]:
    """From first to last. `leaves` are the logits of a tree's branches."""
    depths: dict[Step, int] = {}
    for ends in [[leaf] for leaf in leaves] or [values_in(graph.output)]:
        depths |= _depths(graph.needed_for(ends), ends)
    for features in population_features(graph):  # one block before the classifier's
        own = _depths(graph.needed_for(features), [features])
        depths |= {step: depth + 1 for step, depth in own.items()}
    chain, outputs = [], values_in(graph.output)
    deepest = max(depths.values())
    for depth in range(deepest + 1):
        steps = [step for step in graph.steps if depths.get(step, 0) == depth]
        made = {value for step in steps for value in values_in(step.output)}
        read = [*(value for step in steps for value in step.inputs), *outputs]
        inputs = list(dict.fromkeys(value for value in read if value not in made))
        chain.append(Block(values_in(graph.input) if depth == deepest else inputs, steps, outputs))
        outputs = inputs
    return chain[::-1]
