"""Generated style images, so that the texture test needs no files."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage, spatial

Random = np.random.Generator
# Patterns repeat about this often, in pixels.
GRAIN = 9.0


def _noise(rng: Random, side: int, blur: float | tuple[float, float]) -> np.ndarray:
    field = ndimage.gaussian_filter(rng.normal(size=(side, side)), blur, mode="wrap")
    return field / field.std()


def _stripes(rng: Random, side: int, grain: float) -> np.ndarray:
    (rows, columns), angle = np.indices((side, side)), rng.uniform(0, np.pi)
    along = rows * np.cos(angle) + columns * np.sin(angle)
    return np.sin(2 * np.pi * along / grain + 3 * _noise(rng, side, grain))


def _scales(rng: Random, side: int, grain: float) -> np.ndarray:
    centres = spatial.KDTree(rng.uniform(0, side, (round((side / grain) ** 2), 2)))
    distances, _ = centres.query(np.indices((side, side)).transpose(1, 2, 0), k=2)
    return np.sqrt(distances[..., 1] - distances[..., 0])


def _spots(rng: Random, side: int, grain: float) -> np.ndarray:
    return np.tanh(2 * (-ndimage.laplace(_noise(rng, side, grain / 4)) * grain / 2 - 0.5))


def _weave(rng: Random, side: int, grain: float) -> np.ndarray:
    return _noise(rng, side, (0.7, grain / 2)) + _noise(rng, side, (grain / 2, 0.7))


# Name -> its pattern, and its colours from the pattern's lowest value to its highest.
PATTERNS: dict[str, tuple[Callable[[Random, int, float], np.ndarray], list[list[int]]]] = {
    "stripes": (_stripes, [[25, 35, 80], [70, 120, 170], [235, 225, 150]]),
    "scales": (_scales, [[15, 35, 20], [70, 130, 70], [200, 215, 150]]),
    "spots": (_spots, [[230, 185, 110], [170, 105, 45], [35, 22, 15]]),
    "weave": (_weave, [[70, 20, 40], [175, 95, 100], [245, 230, 215]]),
}


def _paint(field: np.ndarray, colours: np.ndarray) -> np.ndarray:
    low, high = np.quantile(field, (0.02, 0.98))
    stops = np.linspace(low, high, len(colours))
    return np.stack([np.interp(field, stops, part) for part in colours.T], -1).astype(np.uint8)


def default_styles(side: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    return {
        name: _paint(pattern(rng, side, GRAIN), np.array(colours))
        for name, (pattern, colours) in PATTERNS.items()
    }


def random_style(rng: Random, side: int) -> np.ndarray:
    pattern, _ = list(PATTERNS.values())[rng.integers(len(PATTERNS))]
    colours = rng.uniform(0, 255, (3, 1)) + rng.normal(0, rng.uniform(5, 60), (3, 3))
    return _paint(pattern(rng, side, GRAIN * rng.uniform(0.5, 2)), colours.clip(0, 255))
