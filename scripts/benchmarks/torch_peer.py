"""The other side of `benchmark.py --parts=torch`. It runs in an environment with torch and numpy.

Its argument is an .npz file of a batch and the default network's kernels, by layer name. It takes a
step of the fast recipe for each line that it reads, in bfloat16 with channels last, and then
answers with a line. The first step's loss replaces that file.
"""

import sys
from typing import Any

import numpy as np
import torch
from torch.nn import functional

RATE = 1e-4


class Network(torch.nn.Module):
    def __init__(self, given: dict[str, np.ndarray]) -> None:
        super().__init__()
        kernels = {
            name: torch.tensor(value).permute(3, 2, 0, 1)
            for name, value in given.items()
            if value.ndim == 4 and name != "images"
        }
        self.whiten = kernels.pop("whiten")
        self.kernels = torch.nn.ParameterDict(kernels)
        self.norms = torch.nn.ModuleDict(
            {name: torch.nn.BatchNorm2d(len(kernel)) for name, kernel in kernels.items()}
        )
        for norm in self.norms.values():
            norm.weight.requires_grad = False
        self.features_norm = torch.nn.BatchNorm1d(len(given["classifier"]), 1e-3, affine=False)
        self.classifier = torch.nn.Linear(*given["classifier"].shape)
        self.classifier.weight.data = torch.tensor(given["classifier"].T)
        torch.nn.init.zeros_(self.classifier.bias)

    def unit(self, x: Any, name: str, pool: bool = False) -> Any:
        kernel = self.kernels[name]
        x = functional.conv2d(x, kernel, padding=kernel.shape[-1] // 2)
        return functional.silu(self.norms[name](functional.max_pool2d(x, 2) if pool else x))

    def forward(self, images: Any) -> Any:
        x = functional.pad(images / 127.5 - 1, (0, 1, 0, 1))
        x = functional.silu(functional.conv2d(x, self.whiten))
        for stage in (1, 2, 3):
            x = self.unit(x, f"stage{stage}_conv0", pool=True)
            x = x + self.unit(x, f"stage{stage}_conv1")
        return self.classifier(self.features_norm(self.unit(x, "widen").mean((2, 3))))


def main(path: str) -> None:
    given = dict(np.load(path))
    model = Network(given).to(memory_format=torch.channels_last)
    images = torch.tensor(given["images"]).permute(0, 3, 1, 2)
    labels, kernels = torch.tensor(given["labels"]).long(), list(model.kernels.values())
    # PyTorch's Muon takes only matrices. With channels last, these are views of the kernels.
    matrices = [kernel.data.permute(0, 2, 3, 1).view(len(kernel), -1) for kernel in kernels]
    others = [*model.classifier.parameters(), *(norm.bias for norm in model.norms.values())]
    optimizers = torch.optim.Muon(matrices, RATE, ns_steps=3), torch.optim.Adam(others, RATE)
    for number, _ in enumerate(sys.stdin):
        model.zero_grad()
        with torch.autocast("cpu", torch.bfloat16):
            loss = functional.cross_entropy(model(images), labels, label_smoothing=0.3)
        loss.backward()
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = kernel.grad.permute(0, 2, 3, 1).reshape(matrix.shape)
        for optimizer in optimizers:
            optimizer.step()
        if number == 0:
            np.savez(path, loss=loss.item())
        print(flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
