"""The assignments of a split's units: making them, seeding them and reading off their groups."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from pcann_tf.graph.tracing import Step
from pcann_tf.grouping import partition
from pcann_tf.grouping.flow import Blocked, Flow
from pcann_tf.layers import Assignment, DerivedAssignment, GroupAssignment, mixing_kernel

# A seeded unit starts with these odds for its group: firm, yet free to move.
SEED_ODDS = 20.0


def squared_kernel(layer: keras.Layer) -> np.ndarray:
    """(inputs, outputs), as a mean over any window."""
    kernel = ops.convert_to_numpy(mixing_kernel(layer)).astype(np.float64)
    return (kernel.reshape(-1, *kernel.shape[-2:]) ** 2).mean(axis=0)


class Assignments:
    """One `GroupAssignment` for each block of a flow's units."""

    def __init__(self, flow: Flow, penalties: Sequence[keras.Regularizer]) -> None:
        self.flow, self.counts = flow, flow.block_counts()
        self.units = {block: np.flatnonzero(flow.blocks == block) for block in self.counts}
        self.sources = {
            block: GroupAssignment(len(units), self.counts[block], penalties, name=f"units{block}")
            for block, units in self.units.items()
        }

    def _parents(self, block: int, count: int) -> np.ndarray:
        return partition.parents(self.flow.layers.values(), self.counts[block], count)

    def of(self, units: np.ndarray, count: int, name: str) -> Assignment:
        """The assignment of these units, in this order, to `count` groups."""
        blocks = np.unique(self.flow.blocks[units]).tolist()
        held = np.concatenate([self.units[block] for block in blocks])
        if len(blocks) == 1 and self.counts[blocks[0]] == count and np.array_equal(held, units):
            return self.sources[blocks[0]]
        order = np.argsort(held)
        return DerivedAssignment(
            [self.sources[block] for block in blocks],
            [self._parents(block, count).tolist() for block in blocks],
            order[np.searchsorted(held[order], units)].tolist(),
            name=name,
        )

    def seed(self, class_groups: np.ndarray) -> None:
        """From the classifier backwards, each unit follows the outputs that it feeds most."""
        flow, members = self.flow, dict[int, np.ndarray]()
        layers = list(flow.layers.items())
        members[flow.blocks[flow.ends(layers[-1][0])[1][0]]] = class_groups
        for step, count in reversed(layers):
            inputs, outputs = flow.ends(step)
            groups = np.zeros(len(flow.blocks), int)
            for block in np.unique(flow.blocks[outputs]):
                groups[self.units[block]] = self._parents(block, count)[members[block]]
            squares = squared_kernel(step.layer)
            for block in set(flow.blocks[inputs]) - set(members):
                rows = flow.blocks[inputs] == block
                sums = np.zeros((len(self.units[block]), len(outputs)))
                np.add.at(sums, np.searchsorted(self.units[block], inputs[rows]), squares[rows])
                members[block] = partition.following_features(sums, groups[outputs])
        for block, source in self.sources.items():
            lead = np.log(SEED_ODDS * max(source.num_groups - 1, 1))
            source.logits.assign(lead * np.eye(source.num_groups)[:, members[block]])


def hardened(assignment: Assignment) -> np.ndarray:
    """The group of each unit. A parent is derived from its hardened children."""
    if isinstance(assignment, GroupAssignment):
        return partition.harden(assignment.logits.numpy())
    pairs = zip(assignment.sources, assignment.parents, strict=True)
    return np.concatenate([parents[hardened(item)] for item, parents in pairs])[assignment.columns]


def hardened_ends(layer: keras.Layer) -> tuple[np.ndarray, np.ndarray]:
    """The group of each input channel of a grouped layer, and of each output channel."""
    return hardened(layer.input_assignment), hardened(layer.output_assignment)


def unit_groups(flow: Flow) -> dict[int, np.ndarray]:
    """For each level's branch count, the branch of each unit that reaches that level."""
    levels = set(flow.layers.values())
    groups = {count: np.full(len(flow.blocks), -1) for count in levels}
    claims: list[tuple[Step, int, np.ndarray, np.ndarray]] = [
        (step, coarse, units, partition.parents(levels, count, coarse)[members])
        for step, count in flow.layers.items()
        for units, members in zip(flow.ends(step), hardened_ends(step.layer), strict=True)
        for coarse in levels
        if coarse <= count
    ]
    for _, count, units, members in claims:
        groups[count][units] = members
    for step, count, units, members in claims:
        if (groups[count][units] != members).any():
            raise Blocked(step, "it shares channels with another layer, but not their assignment")
    return {1: np.zeros(len(flow.blocks), int)} | groups
