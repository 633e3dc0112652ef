"""A model's inference form: the same function, with less to compute and nothing that needs XLA."""

from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import layers

from pcann_tf.graph.building import Builder, call_with_weights, taken, without_initializers
from pcann_tf.graph.copying import live_config, weights_by_name
from pcann_tf.graph.tracing import Step, Trace, Value, trace, values_in

NOISE = (layers.Dropout, layers.GaussianDropout, layers.GaussianNoise, layers.AlphaDropout)
AVERAGES = (layers.AveragePooling2D, layers.GlobalAveragePooling2D)
MAXIMA = (layers.MaxPooling2D, layers.GlobalMaxPooling2D)
LINEAR = (layers.Dense, layers.Conv2D, layers.DepthwiseConv2D, layers.SeparableConv2D)

# A scale and a shift for each channel.
Affine = tuple[np.ndarray, np.ndarray]


def _affine(step: Step) -> Affine | None:
    """What a normalising layer does at inference, if it does it along the last axis."""
    layer, kind = step.layer, type(step.layer)
    if kind not in (layers.BatchNormalization, layers.Normalization, layers.Rescaling):
        return None
    *others, channels = step.output.shape
    if not set(np.ravel(getattr(layer, "axis", -1))) <= {-1, len(others)}:
        return None
    if kind is layers.BatchNormalization:
        weights = {name: array.astype(float) for name, array in weights_by_name(layer).items()}
        scale = weights.get("gamma", 1) / np.sqrt(weights["moving_variance"] + layer.epsilon)
        shift = weights.get("beta", 0) - scale * weights["moving_mean"]
    elif kind is layers.Rescaling:
        scale, shift = np.asarray(layer.scale, float), np.asarray(layer.offset, float)
    elif layer.invert:
        return None
    else:
        deviation = np.sqrt(np.ravel(layer.variance).astype(float))
        scale = 1 / np.maximum(deviation, keras.config.epsilon())
        shift = -scale * np.ravel(layer.mean)
    if max(scale.ndim, shift.ndim) > 1:
        return None
    return scale + np.zeros(channels), shift + np.zeros(channels)


def _is_channels_last(layer: Any) -> bool:
    return getattr(layer, "data_format", "channels_last") == "channels_last"


class _Folder:
    """Decides which steps to skip, and the weights that make up for them."""

    def __init__(self, graph: Trace) -> None:
        self.graph, self.outputs = graph, values_in(graph.output)
        self.skipped = {step for step in graph.steps if isinstance(step.layer, NOISE)}
        self.weights: dict[Step, dict[str, np.ndarray]] = {}

    def weights_of(self, step: Step) -> dict[str, np.ndarray]:
        bias = {"bias": np.zeros(step.output.shape[-1])}
        return self.weights.setdefault(step, bias | weights_by_name(step.layer))

    def _commutes(self, step: Step, scale: np.ndarray) -> bool:
        kind = type(step.layer)
        pools = kind in AVERAGES or (kind in MAXIMA and scale.min() >= 0)
        return step in self.skipped or (pools and _is_channels_last(step.layer))

    def fold_backward(self, step: Step, scale: np.ndarray, shift: np.ndarray) -> None:
        """Into the linear layer before it, unless something else reads that layer's output."""
        value = step.inputs[0]
        while len(self.graph.consumers[value]) == 1 and value not in self.outputs:
            before = self.graph.producers.get(value)
            if before is None:
                return
            if not self._commutes(before, scale):
                break
            value = before.inputs[0]
        else:
            return
        layer = before.layer
        if type(layer) not in LINEAR or layer.activation is not keras.activations.linear:
            return
        if _is_channels_last(layer):
            weights = self.weights_of(before)
            name = "kernel" if "kernel" in weights else "pointwise_kernel"
            is_depthwise = type(layer) is layers.DepthwiseConv2D
            factors = scale.reshape(weights[name].shape[-2:]) if is_depthwise else scale
            weights.update({name: weights[name] * factors, "bias": weights["bias"] * scale + shift})
            self.skipped.add(step)

    def _readers(self, value: Value, affine: Affine) -> Iterator[tuple[Step, Affine] | None]:
        """The linear layers that read a value, each with what it sees; None for any other use."""
        scale, shift = affine
        if value in self.outputs:
            yield None
        for step in self.graph.consumers[value]:
            layer, indices = step.layer, taken(step)
            if self._commutes(step, scale):
                yield from self._readers(step.output, affine)
            elif indices is not None:
                yield from self._readers(step.output, (scale[indices], shift[indices]))
            elif type(layer) is layers.Flatten and _is_channels_last(layer):
                tiled = np.arange(step.output.shape[-1]) % len(scale)
                yield from self._readers(step.output, (scale[tiled], shift[tiled]))
            elif type(layer) is layers.Conv2D and layer.groups == 1 and _is_channels_last(layer):
                # The zeros of padding are not shifted.
                is_padded = layer.padding != "valid" and layer.kernel_size != (1, 1)
                yield None if is_padded and shift.any() else (step, affine)
            else:
                yield (step, affine) if type(layer) is layers.Dense else None

    def fold_forward(self, step: Step, scale: np.ndarray, shift: np.ndarray) -> None:
        """Into the linear layers after it, if nothing else reads it."""
        readers = list(self._readers(step.output, (scale, shift)))
        if None in readers:
            return
        for reader, (factors, offsets) in filter(None, readers):
            weights = self.weights_of(reader)
            kernel = weights["kernel"]
            shifted = (offsets @ kernel).reshape(-1, kernel.shape[-1]).sum(axis=0)
            weights.update(kernel=kernel * factors[:, None], bias=weights["bias"] + shifted)
        self.skipped.add(step)


def _ungrouped(builder: Builder, config: dict[str, Any], x: Any, weights: dict[str, Any]) -> Any:
    """`Conv2D(groups=G)` without XLA, which Keras would use and TF Serving lacks."""
    kernel, bias, count = weights["kernel"], weights["bias"], config["groups"]
    if kernel.shape[2] == 1:
        shared = ("name", "kernel_size", "strides", "padding", "dilation_rate", "activation")
        options = {key: config[key] for key in shared} | {"name": builder.name(config["name"])}
        layer = layers.DepthwiseConv2D(depth_multiplier=len(bias) // count, **options)
        kernel = kernel.reshape(*kernel.shape[:2], count, -1)
        return call_with_weights(layer, x, {"kernel": kernel, "bias": bias})
    kernels, biases, outputs = np.split(kernel, count, -1), np.split(bias, count), []
    for part, kernel, bias in zip(keras.ops.split(x, count, -1), kernels, biases, strict=True):
        changes = {"name": builder.name(config["name"]), "filters": len(bias), "groups": 1}
        layer = layers.Conv2D.from_config(config | changes | {"activation": None})
        outputs.append(call_with_weights(layer, part, {"kernel": kernel, "bias": bias}))
    activation = layers.Activation(config["activation"], name=builder.name(config["name"]))
    return activation(layers.Concatenate(name=builder.name(config["name"]))(outputs))


def for_inference(model: keras.Model) -> keras.Model:
    """Dropout is removed, and normalisation is folded into kernels where that is exact."""
    graph, builder = trace(model), Builder()
    folder = _Folder(graph)
    affines = [(step, affine) for step in graph.steps if (affine := _affine(step))]
    for step, affine in affines:
        folder.fold_backward(step, *affine)
    for step, affine in reversed(affines):
        if step not in folder.skipped:
            folder.fold_forward(step, *affine)

    inputs = builder.start(graph.input)
    for step in graph.steps:
        layer = step.layer
        is_grouped = type(layer) is layers.Conv2D and layer.groups > 1 and _is_channels_last(layer)
        if step in folder.skipped:
            builder.tensors[step.output] = builder.get(step.inputs[0])
        elif is_grouped or step in folder.weights:
            config = without_initializers(live_config(layer)) | {"use_bias": True}
            x, weights = builder.get(step.inputs[0]), folder.weights_of(step)
            builder.tensors[step.output] = (
                _ungrouped(builder, config, x, weights)
                if is_grouped
                else call_with_weights(builder.remake(layer, config), x, weights)
            )
        else:
            builder.run([step])
    return keras.Model(inputs, builder.get(graph.output), name=graph.name)
