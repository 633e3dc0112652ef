"""Layers that learn which of their inputs and outputs belong together."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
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


def _serialize_shared(item: Any) -> Any:
    """A config from which loading rebuilds an assignment that layers share as one object."""
    config = keras.saving.serialize_keras_object(item)
    return config and config | {"shared_object_id": id(item)}


@keras.saving.register_keras_serializable("pcann_tf")
class DerivedAssignment(keras.Layer):
    """An assignment computed from others. It has no weights and no penalty of its own.

    Args:
        sources: `GroupAssignment`s, whose units are laid end to end.
        parents: for each source, the group here that each of its groups is a child of.
        columns: for each unit here, the sources' unit that it follows.
    """

    def __init__(
        self,
        sources: Sequence[GroupAssignment],
        parents: Sequence[Sequence[int]],
        columns: Sequence[int],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sources = list(sources)
        self.parents = [np.array(numbers) for numbers in parents]
        self.columns = np.array(columns)
        self.units, self.num_groups = len(columns), int(self.parents[0].max()) + 1
        self.built = True

    @property
    def probabilities(self) -> Any:
        sums = [
            ops.matmul(np.eye(self.num_groups, dtype="float32")[:, parents], source.probabilities)
            for source, parents in zip(self.sources, self.parents, strict=True)
        ]
        return ops.take(ops.concatenate(sums, axis=1), self.columns, axis=1)

    def call(self, inputs: Any) -> Any:
        return inputs

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "sources": [_serialize_shared(source) for source in self.sources],
            "parents": [parents.tolist() for parents in self.parents],
            "columns": self.columns.tolist(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> DerivedAssignment:
        sources = [keras.saving.deserialize_keras_object(item) for item in config["sources"]]
        return super().from_config(config | {"sources": sources})


Assignment = GroupAssignment | DerivedAssignment


def mixing_kernel(layer: keras.Layer) -> Any:
    """The weights that join a layer's input and output channels, as (..., inputs, outputs)."""
    if not hasattr(layer, "pointwise_kernel"):
        return layer.kernel
    outputs = layer.pointwise_kernel.shape[-1]
    by_input = ops.reshape(layer.pointwise_kernel, (-1, layer.depth_multiplier, outputs))
    return ops.transpose(by_input, (1, 0, 2))


class _Grouped(keras.Layer):
    """Adds equation 1 to the losses of a layer that has a kernel. Its output does not change."""

    def __init__(
        self,
        *args: Any,
        num_groups: int | None = None,
        input_assignment: Assignment | None = None,
        output_assignment: Assignment | None = None,
        group_regularizer: GroupWeightRegularizer | None = None,
        view_bias: float = 0.0,
        **kwargs: Any,
    ) -> None:
        given = [item for item in (input_assignment, output_assignment) if item is not None]
        counts = {item.num_groups for item in given} | ({num_groups} - {None})
        if len(counts) > 1:
            raise ValueError(f"A layer and its assignments need one group count; got {counts}.")
        if num_groups is not None and num_groups < 1:
            raise ValueError(f"num_groups must be from 1 up; got {num_groups}.")
        super().__init__(*args, **kwargs)
        if getattr(self, "groups", 1) != 1:
            raise ValueError(
                f"groups={self.groups} fixes the blocks in advance; to learn them, pass num_groups."
            )
        if not 0 <= view_bias <= 1:
            raise ValueError(f"view_bias must be from 0 to 1; got {view_bias}.")
        if view_bias and self.activation is keras.activations.softmax:
            raise ValueError(
                f"view_bias acts on the errors of logits; make the softmax of {self.name!r} a "
                "layer of its own."
            )
        self.view_bias = view_bias
        self.num_groups = next(iter(counts), None) or 2
        self.input_assignment: Any = input_assignment
        self.output_assignment: Any = output_assignment
        self.group_regularizer = group_regularizer or GroupWeightRegularizer()

    def _assignment(self, given: Assignment | None, units: int, name: str) -> Assignment:
        if given is None:
            return GroupAssignment(units, self.num_groups, name=name)
        if given.units != units:
            raise ValueError(f"{name} of {self.name!r} has {given.units} units; it needs {units}.")
        return given

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        super().build(input_shape)
        is_first = getattr(self, "data_format", None) == "channels_first"
        inputs = input_shape[1 if is_first else -1] or 0
        outputs = self.units if isinstance(self, keras.layers.Dense) else self.filters
        self.input_assignment = self._assignment(self.input_assignment, inputs, "input_assignment")
        self.output_assignment = self._assignment(
            self.output_assignment, outputs, "output_assignment"
        )

    def add_group_loss(self) -> None:
        p, q = self.input_assignment.probabilities, self.output_assignment.probabilities
        self.add_loss(self.group_regularizer(mixing_kernel(self), p, q))

    def with_partial_view(self, apply: Callable[[Any], Any], x: Any) -> Any:
        """`apply(x)`, whose gradient carries to each input less of the other groups' errors."""
        if not self.view_bias:
            return apply(x)
        is_first = getattr(self, "data_format", None) == "channels_first"
        shape = (self.num_groups, -1, *[1] * (len(x.shape) - 2) * is_first)
        p, q = (
            ops.unstack(ops.reshape(ops.cast(ops.stop_gradient(end.probabilities), x.dtype), shape))
            for end in (self.input_assignment, self.output_assignment)
        )
        still = ops.stop_gradient(x)
        # The outputs' memberships sum to 1, so the value is unchanged.
        return sum(
            members * apply(still + (1 - self.view_bias * (1 - hearers)) * (x - still))
            for hearers, members in zip(p, q, strict=True)
        )

    def call(self, inputs: Any) -> Any:
        self.add_group_loss()
        return self.with_partial_view(super().call, inputs)

    def get_config(self) -> dict[str, Any]:
        parts = {key: _serialize_shared(getattr(self, key)) for key in GROUPING_PARTS}
        return super().get_config() | parts | {key: getattr(self, key) for key in GROUPING_NUMBERS}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> _Grouped:
        parts = {
            key: keras.saving.deserialize_keras_object(config[key])
            for key in GROUPING_PARTS
            if isinstance(config[key], dict)
        }
        return super().from_config(config | parts)


GROUPING_NUMBERS = ("num_groups", "view_bias")
GROUPING_PARTS = ("input_assignment", "output_assignment", "group_regularizer")


@keras.saving.register_keras_serializable("pcann_tf")
class GroupedDense(_Grouped, keras.layers.Dense):
    """A `Dense` layer whose kernel is drawn toward block-diagonal form as it trains.

    Args, beyond those of `Dense`:
        num_groups: the number of blocks. The default is that of a given assignment, or 2.
        input_assignment, output_assignment: `GroupAssignment`s shared with other layers. The layer
            makes its own for any that is left out.
        group_regularizer: a `GroupWeightRegularizer`.
        view_bias: the share, from 0 to 1, of the other groups' errors that is withheld from each
            input. Above 0, the layer's work is done once for each group.
    """


@keras.saving.register_keras_serializable("pcann_tf")
class GroupedConv2D(_Grouped, keras.layers.Conv2D):
    """A `Conv2D` layer that groups its channels; the added arguments are `GroupedDense`'s."""


@keras.saving.register_keras_serializable("pcann_tf")
class GroupedConv1D(_Grouped, keras.layers.Conv1D):
    """`GroupedConv2D`'s counterpart for `Conv1D`."""


@keras.saving.register_keras_serializable("pcann_tf")
class GroupedConv3D(_Grouped, keras.layers.Conv3D):
    """`GroupedConv2D`'s counterpart for `Conv3D`."""


@keras.saving.register_keras_serializable("pcann_tf")
class GroupedSeparableConv1D(_Grouped, keras.layers.SeparableConv1D):
    """`GroupedConv2D`'s counterpart for `SeparableConv1D`."""


@keras.saving.register_keras_serializable("pcann_tf")
class GroupedSeparableConv2D(_Grouped, keras.layers.SeparableConv2D):
    """`GroupedConv2D`'s counterpart for `SeparableConv2D`."""


# The stock layers that can be grouped, and what each becomes.
GROUPED_TYPES = {grouped.__bases__[1]: grouped for grouped in _Grouped.__subclasses__()}
STOCK_TYPES = {grouped: stock for stock, grouped in GROUPED_TYPES.items()}
