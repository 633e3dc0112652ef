"""What each kind of layer does to channels, and how it shrinks to the channels of one branch.

A unit is a set of channels that must end up in one branch. A branch holds its channels in their
original order, which is why sums, concatenations and reshapes stay right within it.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import keras
import numpy as np
from keras import ops

from pcann_tf.graph.copying import is_stock, weights_by_name
from pcann_tf.graph.tracing import Step, Value, values_in
from pcann_tf.layers import GROUPED_TYPES, STOCK_TYPES


class Unsplittable(Exception):
    """Why a step cannot run within branches, as the rest of a sentence about it."""


@dataclass(frozen=True, eq=False)
class Channels:
    """The unit of each position along a tensor's `axis`."""

    axis: int
    units: np.ndarray


class Ledger(Protocol):
    """The record of units that a rule reads and adds to."""

    def read(self, value: Value, axis: int) -> np.ndarray: ...
    def split_axis(self, value: Value) -> int | None: ...
    def new_units(self, count: int) -> np.ndarray: ...
    def tie(self, first: np.ndarray, second: np.ndarray) -> None: ...


Narrowed = tuple[dict[str, Any], dict[str, np.ndarray]]


def _as_it_is(step: Step, rows: np.ndarray, columns: np.ndarray, axis: int) -> Narrowed:
    return {}, {}


@dataclass(frozen=True)
class Rule:
    """`follow` gives the channels of a step's output.

    `narrow` gives the config changes and the weights for the branch that holds input channels
    `rows` and output channels `columns`, the latter along `axis`.
    """

    follow: Callable[[Step, Ledger], Channels]
    narrow: Callable[[Step, np.ndarray, np.ndarray, int], Narrowed] = _as_it_is


@functools.lru_cache(maxsize=256)
def _acts_on_each_value(activation: Callable[[Any], Any]) -> bool:
    """Tried out, because an activation may be any function of the user's."""
    x = np.random.default_rng(0).normal(size=(3, 4, 6)) * [[[1]], [[30]], [[1000]]]
    x = ops.convert_to_tensor(x, "float32")
    try:
        whole, part = np.asarray(activation(x)), np.asarray(activation(x[:, ::2, 1::2]))
    except Exception:  # it needs the layer's own shape, so it reads across channels
        return False
    return whole.shape == x.shape and np.allclose(whole[:, ::2, 1::2], part, 1e-4, 1e-5, True)


def require_elementwise_activation(layer: Any) -> None:
    if not _acts_on_each_value(getattr(layer, "activation", keras.activations.linear)):
        raise Unsplittable("its activation mixes channels")


def channel_axis(layer: Any, value: Value) -> int:
    is_first = getattr(layer, "data_format", None) == "channels_first"
    return 1 if is_first else len(value.shape) - 1


def _spatial(step: Step, ledger: Ledger) -> Channels:
    """Pooling, padding and the like, which treat each channel alone."""
    x = step.inputs[0]
    units = ledger.read(x, channel_axis(step.layer, x))
    return Channels(channel_axis(step.layer, step.output), units)


def _elementwise(step: Step, ledger: Ledger) -> Channels:
    """One input or several. Whatever is broadcast along the channels goes whole to each branch."""
    if any(np.size(operand) > 1 for operand in step.args if not values_in(operand)):
        raise Unsplittable("it holds a constant for each channel")
    shape = step.output.shape
    split = next(x for x in step.inputs if ledger.split_axis(x) is not None)
    from_end = (ledger.split_axis(split) or 0) - len(split.shape)
    if from_end != -1 and any(len(x.shape) != len(shape) for x in step.inputs):
        raise Unsplittable("it broadcasts between tensors of different ranks")
    units = ledger.read(split, len(split.shape) + from_end)
    for x in step.inputs:
        if ledger.split_axis(x) is not None or x.shape[from_end] != 1:
            if x.shape[from_end] != shape[from_end]:
                raise Unsplittable("it spreads one channel over all the others")
            ledger.tie(units, ledger.read(x, len(x.shape) + from_end))
    return Channels(len(shape) + from_end, units)


def _rescaling(step: Step, ledger: Ledger) -> Channels:
    if np.size(step.layer.scale) > 1 or np.size(step.layer.offset) > 1:
        raise Unsplittable("it holds a constant for each channel")
    return _elementwise(step, ledger)


def _narrow_dropout(step: Step, rows: np.ndarray, columns: np.ndarray, axis: int) -> Narrowed:
    config, changes = step.layer.get_config(), dict[str, Any]()
    if config.get("seed") is not None:  # one seed would give the branches related masks
        changes["seed"] = config["seed"] + int(columns[0])
    if config.get("noise_shape"):
        shape, index = list(config["noise_shape"]), axis - len(step.output.shape)
        if -index <= len(shape) and shape[index] not in (1, None):
            shape[index] = len(columns)
        changes["noise_shape"] = tuple(shape)
    return changes, {}


def _narrow_prelu(step: Step, rows: np.ndarray, columns: np.ndarray, axis: int) -> Narrowed:
    alpha = step.layer.alpha.numpy()
    return {}, {"alpha": alpha if alpha.shape[axis - 1] == 1 else alpha.take(columns, axis - 1)}


def _batch_normalization(step: Step, ledger: Ledger) -> Channels:
    axis = step.layer.axis % len(step.output.shape)
    return Channels(axis, ledger.read(step.inputs[0], axis))


def _narrow_last_axis(step: Step, rows: np.ndarray, columns: np.ndarray, axis: int) -> Narrowed:
    return {}, {name: array[..., columns] for name, array in weights_by_name(step.layer).items()}


def _concatenation(step: Step, ledger: Ledger) -> Channels:
    axis = step.layer.axis % len(step.output.shape)
    channels = next(found for x in step.inputs if (found := ledger.split_axis(x)) is not None)
    parts = [ledger.read(x, channels) for x in step.inputs]
    if axis == channels:
        return Channels(axis, np.concatenate(parts))
    for part in parts:
        ledger.tie(parts[0], part)
    return Channels(channels, parts[0])


def _reshape(step: Step, ledger: Ledger) -> Channels:
    """Lay the units out in the new shape, and find the one axis along which they vary."""
    x = step.inputs[0]
    axis = ledger.split_axis(x) or 0
    if None in x.shape[1:]:
        raise Unsplittable("the size of its input is not fixed")
    along_axis = [-1 if index == axis else 1 for index in range(1, len(x.shape))]
    units = np.broadcast_to(ledger.read(x, axis).reshape(along_axis), x.shape[1:])
    if getattr(step.layer, "data_format", None) == "channels_first":
        units = np.moveaxis(units, 0, -1)
    units = units.reshape(step.output.shape[1:])
    for index in reversed(range(units.ndim)):
        lines = np.moveaxis(units, index, -1).reshape(-1, units.shape[index])
        if (lines == lines[0]).all():
            return Channels(index + 1, lines[0])
    raise Unsplittable("it spreads the channels over several axes")


def _narrow_reshape(step: Step, rows: np.ndarray, columns: np.ndarray, axis: int) -> Narrowed:
    shape = list(step.output.shape)
    shape[axis] = len(columns)
    return {"target_shape": tuple(shape[1:])}, {}


def _reduction(step: Step, ledger: Ledger) -> Channels:
    x = step.inputs[0]
    axis = ledger.split_axis(x) or 0
    reduced = np.atleast_1d(axis if step.layer.axis is None else step.layer.axis) % len(x.shape)
    if axis in reduced or 0 in reduced:
        raise Unsplittable("it reduces over the channels or the batch")
    dropped = 0 if step.layer.keepdims else int((reduced < axis).sum())
    return Channels(axis - dropped, ledger.read(x, axis))


def _depthwise(step: Step, ledger: Ledger) -> Channels:
    channels = _spatial(step, ledger)
    return Channels(channels.axis, np.repeat(channels.units, step.layer.depth_multiplier))


def _narrow_depthwise(step: Step, rows: np.ndarray, columns: np.ndarray, axis: int) -> Narrowed:
    return {}, {
        name: array[columns] if name == "bias" else array[..., rows, :]
        for name, array in weights_by_name(step.layer).items()
    }


def _blockwise(step: Step, ledger: Ledger) -> Channels:
    """A convolution with fixed `groups`. Each of its blocks goes whole to one branch."""
    channels = _spatial(step, ledger)
    blocks = channels.units.reshape(step.layer.groups, -1)
    ledger.tie(np.repeat(blocks[:, 0], blocks.shape[1]), channels.units)
    return Channels(channels.axis, np.repeat(blocks[:, 0], step.layer.filters // len(blocks)))


def _narrow_blockwise(step: Step, rows: np.ndarray, columns: np.ndarray, axis: int) -> Narrowed:
    groups = len(columns) * step.layer.groups // step.layer.filters
    _, weights = _narrow_last_axis(step, rows, columns, axis)
    return {"filters": len(columns), "groups": groups}, weights


def _mixing(step: Step, ledger: Ledger) -> Channels:
    if not {weight.name for weight in step.layer.weights} <= MIXING_WEIGHTS:
        raise Unsplittable("it is quantized, or has LoRA weights")
    axis = _spatial(step, ledger).axis
    return Channels(axis, ledger.new_units(step.output.shape[axis]))


def _narrow_mixing(step: Step, rows: np.ndarray, columns: np.ndarray, axis: int) -> Narrowed:
    multiplier = getattr(step.layer, "depth_multiplier", 1)
    expanded = (rows[:, None] * multiplier + np.arange(multiplier)).ravel()
    cuts = {
        "bias": lambda array: array[columns],
        "depthwise_kernel": lambda array: array[..., rows, :],
    }
    weights = {
        name: cuts[name](array) if name in cuts else array[..., expanded, :][..., columns]
        for name, array in weights_by_name(step.layer).items()
    }
    return {"units" if hasattr(step.layer, "units") else "filters": len(columns)}, weights


def _named(rule: Rule, names: str, ranks: str = "") -> dict[str, Rule]:
    endings = [f"{rank}D" for rank in ranks] or [""]
    return {name + ending: rule for name in names.split() for ending in endings}


MIXING_WEIGHTS = {"kernel", "depthwise_kernel", "pointwise_kernel", "bias", "logits"}
MIXING = Rule(_mixing, _narrow_mixing)
BLOCKWISE = Rule(_blockwise, _narrow_blockwise)
# By class name, which a stock layer and its operation in `keras.ops` often share.
RULES: dict[str, Rule] = {
    **{kind.__name__: MIXING for kind in GROUPED_TYPES},
    **_named(Rule(_depthwise, _narrow_depthwise), "DepthwiseConv", "12"),
    **_named(Rule(_spatial), "MaxPooling AveragePooling GlobalMaxPooling", "123"),
    **_named(Rule(_spatial), "GlobalAveragePooling ZeroPadding Cropping UpSampling", "123"),
    **_named(Rule(_spatial, _narrow_dropout), "SpatialDropout", "123"),
    **_named(Rule(_elementwise, _narrow_dropout), "Dropout AlphaDropout"),
    **_named(Rule(_elementwise, _narrow_dropout), "GaussianDropout GaussianNoise"),
    **_named(Rule(_elementwise), "Add Subtract Multiply Divide TrueDivide Average Maximum Minimum"),
    **_named(Rule(_elementwise), "Activation ReLU LeakyReLU ELU Identity ActivityRegularization"),
    **_named(Rule(_elementwise), "Relu Relu6 LeakyRelu Elu Selu Gelu Silu HardSilu Softplus Tanh"),
    **_named(Rule(_elementwise), "Sigmoid HardSigmoid Clip Negative Abs Absolute Square"),
    **_named(Rule(_reduction), "Mean Max Sum"),
    "Rescaling": Rule(_rescaling),
    "PReLU": Rule(_elementwise, _narrow_prelu),
    "BatchNormalization": Rule(_batch_normalization, _narrow_last_axis),
    "Concatenate": Rule(_concatenation),
    "Flatten": Rule(_reshape),
    "Reshape": Rule(_reshape, _narrow_reshape),
}


def rule_for(layer: Any) -> Rule | None:
    if type(layer) in STOCK_TYPES:
        return MIXING
    name = type(layer).__name__
    # The operation of this name holds the batch size among its arguments.
    if not is_stock(layer) or (name == "Reshape" and not isinstance(layer, keras.Layer)):
        return None
    return BLOCKWISE if name in RULES and getattr(layer, "groups", 1) != 1 else RULES.get(name)
