"""Following channels through a graph, to find those that must share an assignment."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from pcann_tf.errors import InputError
from pcann_tf.graph.tracing import Step, Trace, Value
from pcann_tf.grouping import rules
from pcann_tf.grouping.rules import Channels, Unsplittable


class Blocked(InputError):
    """A step that stands in the way of a split."""

    def __init__(self, step: Step, reason: object) -> None:
        kind = type(step.layer).__name__
        super().__init__(f"{step.name!r} ({kind}) cannot be split exactly: {reason}.")


@dataclass(frozen=True, eq=False)
class Flow:
    """How a graph splits.

    Attributes:
        layers: the dense and convolution layers that split, in order, with their branch counts.
        steps: the same for every step that runs in branches.
        channels: the units of each value that such a step reads or writes.
        blocks: for each unit, the number of the assignment that it belongs to.
    """

    layers: Mapping[Step, int]
    steps: Mapping[Step, int]
    channels: Mapping[Value, Channels]
    blocks: np.ndarray

    def ends(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """The units of a layer's input channels and of its output channels."""
        return self.channels[step.inputs[0]].units, self.channels[step.output].units

    def block_counts(self) -> dict[int, int]:
        """Each assignment has as many groups as the last layer that touches it has branches."""
        return {
            int(block): count
            for step, count in self.layers.items()
            for block in np.unique(self.blocks[np.concatenate(self.ends(step))])
        }


class _Ledger:
    def __init__(self) -> None:
        self.channels: dict[Value, Channels] = {}
        self.branches: dict[Value, int] = {}
        self.origins: list[np.ndarray] = []
        self.ties = [np.zeros((2, 0), int)]
        self.total = 0

    def new_units(self, count: int) -> np.ndarray:
        self.origins.append(self.total + np.arange(count))
        self.total += count
        return self.origins[-1]

    def split_axis(self, value: Value) -> int | None:
        return self.channels[value].axis if value in self.branches else None

    def read(self, value: Value, axis: int) -> np.ndarray:
        """A value of the trunk gets its units when a branch first reads it."""
        if value.shape[axis] is None:
            raise Unsplittable("its input has no fixed number of channels")
        if value not in self.channels:
            self.channels[value] = Channels(axis, self.new_units(value.shape[axis]))
        if self.channels[value].axis != axis:
            raise Unsplittable("it takes another axis for the channels")
        return self.channels[value].units

    def tie(self, first: np.ndarray, second: np.ndarray) -> None:
        self.ties.append(np.stack([first, second]))

    def close(self, layers: Mapping[Step, int], steps: Mapping[Step, int]) -> Flow:
        pairs = np.concatenate(self.ties, axis=1)
        ties = scipy.sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (self.total,) * 2)
        count, merged = connected_components(ties, directed=False)
        # Units that come from the same layers share an assignment. No group of an assignment is
        # ever empty, so every branch of every layer gets some channels.
        blocks = np.zeros(count, int)
        for origin in self.origins:
            units = np.unique(merged[origin])
            blocks[units] = blocks.max() + 1 + np.unique(blocks[units], return_inverse=True)[1]
        channels = {
            value: Channels(found.axis, merged[found.units])
            for value, found in self.channels.items()
        }
        return Flow(layers, steps, channels, blocks)


def _require_enough_units(flow: Flow) -> None:
    sizes, classifier = np.bincount(flow.blocks), list(flow.layers)[-1]
    for step, count in reversed(list(flow.layers.items())):
        inputs, outputs = (sizes[flow.blocks[units]].min() for units in flow.ends(step))
        nouns = ("classes", "features") if step is classifier else ("outputs", "inputs")
        for size, noun in zip((outputs, inputs), nouns, strict=True):
            if size < count:
                raise Blocked(step, f"there is no way to make {count} groups from {size} {noun}")


def follow(graph: Trace, layers: Mapping[Step, int]) -> Flow:
    """`layers` ends with the classifier, after which the branches join. Raises `Blocked`."""
    ledger, steps, classifier = _Ledger(), dict[Step, int](), list(layers)[-1]
    calls, is_joined = Counter(step.layer for step in graph.steps), False
    for step in graph.steps:
        arriving = max((ledger.branches.get(value, 0) for value in step.inputs), default=0)
        if not arriving and step not in layers:
            continue
        rule, count = rules.rule_for(step.layer), layers.get(step, arriving)
        if is_joined:
            raise Blocked(step, "it takes a hidden layer's branches past the classifier")
        if rule is None:
            raise Blocked(step, "it is not known to keep channels apart")
        if rule is rules.MIXING and step not in layers:
            raise Blocked(step, "it is not a grouped layer, yet it follows one")
        if count < arriving:
            raise Blocked(step, f"it has {count} groups, and the layers before it {arriving}")
        if calls[step.layer] > 1 and getattr(step.layer, "weights", None):
            raise Blocked(step, "its weights are used in more than one place")
        try:
            if step is not classifier:
                rules.require_elementwise_activation(step.layer)
            ledger.channels[step.output] = rule.follow(step, ledger)
        except Unsplittable as reason:
            raise Blocked(step, reason) from None
        steps[step], is_joined = count, step is classifier
        if not is_joined:
            ledger.branches[step.output] = count
    flow = ledger.close(layers, steps)
    _require_enough_units(flow)
    return flow
