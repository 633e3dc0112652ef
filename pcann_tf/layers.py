"""Layers that learn which of their inputs and outputs belong together."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from pcann_tf.regularizers import (
    BalancedGroupRegularizer,
    DisjointGroupRegularizer,
    GroupWeightRegularizer,
)


@keras.saving.register_keras_serializable("pcann_tf")
class GroupAssignment(keras.Layer):
    """A learned, soft assignment of `units` units to `num_groups` groups.

    Give one object to two grouped layers to tie the outputs of one to the inputs of the next; its
    penalties count once. Calling the layer passes its input through unchanged.

    Args:
        regularizers: penalties on `probabilities`. The default is the disjoint and the balanced
            penalty at half the paper's strengths, so that a layer's two assignments, which Keras
            sums, give the mean that equation 4 takes.
    """

    def __init__(
        self,
        units: int,
        num_groups: int = 2,
        regularizers: Sequence[keras.Regularizer] | None = None,
        **kwargs: Any,
    ) -> None:
        if not 1 <= num_groups <= units:
            raise ValueError(f"num_groups must be from 1 to units ({units}); got {num_groups}.")
        super().__init__(**kwargs)
        if regularizers is None:
            kinds = (DisjointGroupRegularizer, BalancedGroupRegularizer)
            regularizers = [kind(kind.default_strength / 2) for kind in kinds]
        self.units, self.num_groups = units, num_groups
        self.regularizers = [keras.regularizers.get(item) for item in regularizers]
        self.logits = self.add_weight(
            name="logits",
            shape=(num_groups, units),
            initializer=keras.initializers.RandomNormal(stddev=0.01),
            regularizer=self._penalty if self.regularizers else None,
            autocast=False,
        )
        self.built = True

    @property
    def probabilities(self) -> Any:
        """The (num_groups, units) matrix of memberships; each column sums to 1."""
        return ops.softmax(self.logits, axis=0)

    def _penalty(self, logits: Any) -> Any:
        return sum(penalty(ops.softmax(logits, axis=0)) for penalty in self.regularizers)

    def call(self, inputs: Any) -> Any:
        return inputs

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "units": self.units,
            "num_groups": self.num_groups,
            "regularizers": [keras.regularizers.serialize(item) for item in self.regularizers],
        }


class _Grouped(keras.Layer):
    """Adds equation 1 to the losses of a layer that has a kernel. Its output does not change."""

    def __init__(
        self,
        *args: Any,
        num_groups: int | None = None,
        input_assignment: GroupAssignment | None = None,
        output_assignment: GroupAssignment | None = None,
        group_regularizer: GroupWeightRegularizer | None = None,
        **kwargs: Any,
    ) -> None:
        given = [item for item in (input_assignment, output_assignment) if item is not None]
        counts = {item.num_groups for item in given} | ({num_groups} - {None})
        if len(counts) > 1:
            raise ValueError(f"A layer and its assignments need one group count; got {counts}.")
        if num_groups is not None and num_groups < 1:
            raise ValueError(f"num_groups must be from 1 up; got {num_groups}.")
        super().__init__(*args, **kwargs)
        self.num_groups = next(iter(counts), None) or 2
        self.input_assignment: Any = input_assignment
        self.output_assignment: Any = output_assignment
        self.group_regularizer = group_regularizer or GroupWeightRegularizer()

    def _assignment(self, given: GroupAssignment | None, units: int, name: str) -> GroupAssignment:
        if given is None:
            return GroupAssignment(units, self.num_groups, name=name)
        if given.units != units:
            raise ValueError(f"{name} of {self.name!r} has {given.units} units; it needs {units}.")
        return given

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        super().build(input_shape)
        *_, inputs, outputs = self.kernel.shape
        self.input_assignment = self._assignment(self.input_assignment, inputs, "input_assignment")
        self.output_assignment = self._assignment(
            self.output_assignment, outputs, "output_assignment"
        )

    def call(self, inputs: Any) -> Any:
        p, q = self.input_assignment.probabilities, self.output_assignment.probabilities
        self.add_loss(self.group_regularizer(self.kernel, p, q))
        return super().call(inputs)

    def get_config(self) -> dict[str, Any]:
        parts = {
            key: keras.saving.serialize_keras_object(getattr(self, key)) for key in GROUPING_PARTS
        }
        for key, config in parts.items():
            if config:  # lets loading rebuild an assignment that layers share as one object
                config["shared_object_id"] = id(getattr(self, key))
        return super().get_config() | parts | {"num_groups": self.num_groups}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "_Grouped":
        parts = {
            key: keras.saving.deserialize_keras_object(config[key])
            for key in GROUPING_PARTS
            if isinstance(config[key], dict)
        }
        return super().from_config(config | parts)


GROUPING_PARTS = ("input_assignment", "output_assignment", "group_regularizer")


@keras.saving.register_keras_serializable("pcann_tf")
class GroupedDense(_Grouped, keras.layers.Dense):
    """A `Dense` layer whose kernel is drawn toward block-diagonal form as it trains.

    Args, beyond those of `Dense`:
        num_groups: the number of blocks. The default is that of a given assignment, or 2.
        input_assignment, output_assignment: `GroupAssignment`s shared with other layers. The layer
            makes its own for any that is left out.
        group_regularizer: a `GroupWeightRegularizer`.
    """


@keras.saving.register_keras_serializable("pcann_tf")
class GroupedConv2D(_Grouped, keras.layers.Conv2D):
    """A `Conv2D` layer that groups its channels; the added arguments are `GroupedDense`'s."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.groups != 1:
            raise ValueError(
                f"groups={self.groups} fixes the blocks in advance; to learn them, pass num_groups."
            )


# The stock layers that can be grouped, and what each becomes.
GROUPED_TYPES = {keras.layers.Dense: GroupedDense, keras.layers.Conv2D: GroupedConv2D}
