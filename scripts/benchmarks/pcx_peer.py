"""The other side of `benchmark.py --parts=pcx`. It runs in an environment that has only pcx.

Its argument is an .npz file of a batch, a Keras model's weights and the rule's settings. It takes
a step for each line that it reads, and then answers with a line. The first step's weights replace
that file.
"""

import sys
from typing import Any

import jax
import numpy as np
import optax
import pcx.functional as transforms
import pcx.nn as layers
import pcx.predictive_coding as coding
import pcx.utils as utils

BELIEFS = utils.M_hasnot(coding.VodeParam, frozen=True)
WEIGHTS = utils.M(layers.LayerParam)
PER_EXAMPLE = utils.M(coding.VodeParam | coding.VodeParam.Cache).to((None, 0))
TO_PCX = {1: (0,), 2: (1, 0), 4: (3, 2, 0, 1)}


class Chain(coding.EnergyModule):
    """A ReLU follows each layer but the last, and a max-pool each convolution."""

    def __init__(self, weights: list[np.ndarray]) -> None:
        super().__init__()
        self.layers = [
            layers.Linear(*k.shape) if k.ndim == 2 else layers.Conv2d(*k.shape[2:], 3, padding=1)
            for k in weights[::2]
        ]
        for parameter, value in zip(self.weights(), weights, strict=True):
            parameter.set(
                jax.numpy.array(value.transpose(TO_PCX[value.ndim]).reshape(parameter.shape))
            )
        self.pool = layers.MaxPool2d(2, 2)
        self.nodes = [*(coding.Vode() for _ in self.layers[1:]), coding.Vode(coding.ce_energy)]
        self.nodes[-1].h.frozen = True

    def weights(self) -> list[Any]:
        return [item for layer in self.layers for item in (layer.nn.weight, layer.nn.bias)]

    def __call__(self, x: Any, target: Any = None) -> Any:
        for layer, node in zip(self.layers, self.nodes, strict=True):
            if isinstance(layer, layers.Linear) and x.ndim == 3:
                x = x.transpose(1, 2, 0).ravel()
            x = layer(x) if node is self.nodes[-1] else jax.nn.relu(layer(x))
            x = node(self.pool(x) if x.ndim == 3 else x)
        if target is not None:
            node.set("h", target)
        return node.get("u")


@transforms.vmap(PER_EXAMPLE, in_axes=(0, 0), out_axes=0)
def start_beliefs(x: Any, target: Any, *, model: Chain) -> Any:
    return model(x, target)


@transforms.vmap(PER_EXAMPLE, in_axes=(0,), out_axes=None, axis_name="batch")
def energy(x: Any, *, model: Chain) -> Any:
    model(x)
    return jax.lax.psum(model.energy(), "batch")


def descend(x: Any, model: Chain, which: Any, optimizer: Any) -> None:
    with utils.step(model, clear_params=coding.VodeParam.Cache):
        _, gradients = transforms.value_and_grad(which.to((False, True)))(energy)(x, model=model)
    which.to(None)
    optimizer.step(model, gradients["model"])


@transforms.jit(static_argnums=0)
def step(sweeps: int, x: Any, targets: Any, *, model: Chain, inner: Any, outer: Any) -> None:
    with utils.step(model, coding.STATUS.INIT, clear_params=coding.VodeParam.Cache):
        start_beliefs(x, targets, model=model)
    inner.init(BELIEFS(model))
    for _ in range(sweeps):
        descend(x, model, BELIEFS, inner)
    inner.clear()
    descend(x, model, WEIGHTS, outer)
    model.clear_params(coding.VodeParam)


def main(path: str) -> None:
    given = dict(np.load(path))
    weights = [value for name, value in given.items() if name.startswith("arr_")]
    model, x = Chain(weights), given["images"]
    batch = jax.device_put((np.moveaxis(x, -1, 1), given["targets"]))
    inner = utils.Optim(lambda: optax.sgd(float(given["step_size"])))
    outer = utils.Optim(lambda: optax.sgd(float(given["rate"])), WEIGHTS(model))
    for number, _ in enumerate(sys.stdin):
        step(int(given["sweeps"]), *batch, model=model, inner=inner, outer=outer)
        found = jax.block_until_ready([item.get() for item in model.weights()])
        if number == 0:
            np.savez(
                path, *(np.transpose(k, np.argsort(TO_PCX[k.ndim]).tolist()) for k in found[::2])
            )
        print(flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
