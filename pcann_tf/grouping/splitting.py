"""Building the tree: each step of a flow becomes one narrower step for each branch."""

from typing import Any

import keras
import numpy as np

from pcann_tf.graph.building import Builder, take, without_initializers
from pcann_tf.graph.copying import assign_by_name, live_config
from pcann_tf.graph.tracing import Step, Trace, Value
from pcann_tf.grouping import rules
from pcann_tf.grouping.assignments import unit_groups
from pcann_tf.grouping.flow import Flow
from pcann_tf.layers import GROUPING_NUMBERS, GROUPING_PARTS, STOCK_TYPES

JOIN_SUFFIX = "_join"


def stock_config(layer: Any) -> dict[str, Any]:
    """A layer's config, less what makes it a grouped layer."""
    dropped = (*GROUPING_NUMBERS, *GROUPING_PARTS) if type(layer) in STOCK_TYPES else ()
    return {key: value for key, value in live_config(layer).items() if key not in dropped}


class _Tree:
    def __init__(self, flow: Flow) -> None:
        self.flow, self.groups, self.builder = flow, unit_groups(flow), Builder()
        # A value's tensors, by the number of branches that it is divided among.
        self.parts: dict[Value, dict[int, list[Any]]] = {}

    def members(self, value: Value, count: int) -> np.ndarray:
        return self.groups[count][self.flow.channels[value].units]

    def part(self, value: Value, count: int, number: int) -> Any:
        """One branch's channels of a value, taken from its parent's where need be."""
        if value not in self.parts:
            self.parts[value] = {1: [self.builder.get(value)]}
        parts = self.parts[value]
        if count not in parts:
            level, axis = min(parts), self.flow.channels[value].axis
            parents, children = self.members(value, level), self.members(value, count)
            parts[count] = []
            for child in range(count):
                parent = parents[children == child][0]
                wanted = np.flatnonzero(children[parents == parent] == child)
                parts[count].append(take(parts[level][parent], wanted, axis))
        return parts[count][number]

    def branch(self, step: Step, number: int, **changes: Any) -> Any:
        count, channels = self.flow.steps[step], self.flow.channels
        rule = rules.rule_for(step.layer)
        assert rule is not None
        first = next(value for value in step.inputs if value in channels)
        rows, columns = (
            np.flatnonzero(self.members(value, count) == number) for value in (first, step.output)
        )
        config, weights = rule.narrow(step, rows, columns, channels[step.output].axis)
        config = without_initializers(stock_config(step.layer)) | config | changes
        config["name"] = f"{step.name}_branch{number}"
        layer = self.builder.remake(step.layer, config, STOCK_TYPES.get(type(step.layer)))
        call = step.with_inputs(
            lambda x: self.part(x, count, number) if x in channels else self.builder.get(x)
        )
        y = layer(*call.args, **call.kwargs)
        if weights:
            assign_by_name(layer, weights)
        return y

    def join(self, classifier: Step) -> None:
        layer, count = classifier.layer, self.flow.steps[classifier]
        axis, name = self.flow.channels[classifier.output].axis, self.builder.name
        leaves = [self.branch(classifier, number, activation=None) for number in range(count)]
        options = {"dtype": layer.dtype_policy}
        joined = keras.layers.Concatenate(axis, name=name(layer.name + JOIN_SUFFIX), **options)
        order = np.argsort(np.argsort(self.members(classifier.output, count), kind="stable"))
        # After the join, so that a softmax spans all the branches.
        activation = keras.layers.Activation(layer.activation, name=name(layer.name), **options)
        self.builder.tensors[classifier.output] = activation(take(joined(leaves), order, axis))


def build_tree(graph: Trace, flow: Flow) -> keras.Model:
    tree, classifier = _Tree(flow), list(flow.layers)[-1]
    inputs = tree.builder.start(graph.input)
    for step in graph.steps:
        if step is classifier:
            tree.join(step)
        elif count := flow.steps.get(step):
            tree.parts[step.output] = {count: [tree.branch(step, n) for n in range(count)]}
        else:
            tree.builder.run([step])
    return keras.Model(inputs, tree.builder.get(graph.output), name=graph.name)
