"""Dividing classes and features into groups. Each result holds one group number for each unit."""

import itertools
from collections.abc import Iterable

import numpy as np
import scipy.linalg

# How far a cut may stray from equal groups, as a share of the classes that it divides.
SLACK = 0.08
NEIGHBOURS = 10


def _neighbour_graph(vectors: np.ndarray) -> np.ndarray:
    """Join each row to its nearest rows by cosine."""
    count = len(vectors)
    centred = vectors - vectors.mean(axis=0)
    unit = centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-12)
    cosines = unit @ unit.T
    # Faint edges keep the graph connected. They decide where no cosine is positive, as is common
    # among a few centred rows.
    faint = 1e-3 * (1 + cosines) / count
    np.fill_diagonal(cosines, -np.inf)
    nearest = np.argsort(-cosines, axis=1, kind="stable")[:, : min(count // 2, NEIGHBOURS)]
    edges = np.zeros((count, count))
    strengths = np.maximum(np.take_along_axis(cosines, nearest, axis=1), 0)
    np.put_along_axis(edges, nearest, strengths, axis=1)
    return edges + edges.T + faint


def _bisect(edges: np.ndarray, left_groups: int, right_groups: int) -> list[np.ndarray]:
    """The best normalised cut along the Fiedler vector, near the groups' share of the nodes."""
    count, degrees = len(edges), edges.sum(axis=1)
    fiedler = scipy.linalg.eigh(np.diag(degrees) - edges, np.diag(degrees), subset_by_index=(1, 1))
    ranking = np.argsort(fiedler[1][:, 0], kind="stable")
    even = count * left_groups / (left_groups + right_groups)
    reach = max(SLACK * count, 0.5)
    sizes = [n for n in range(left_groups, count - right_groups + 1) if abs(n - even) <= reach]

    def cost(sides: list[np.ndarray]) -> float:
        return edges[np.ix_(*sides)].sum() * sum(1 / degrees[side].sum() for side in sides)

    cuts = (np.split(order, [size]) for order in (ranking, ranking[::-1]) for size in sizes)
    # A cut ties with its mirror image. Neither rounding nor the vector's sign may choose.
    best = min(cuts, key=lambda sides: (round(cost(sides), 9), sides[0].min()))
    return [np.sort(side) for side in best]


def parents(counts: Iterable[int], fine: int, coarse: int) -> np.ndarray:
    """For each of `fine` groups, its ancestor among `coarse`, in a tree with these level sizes."""
    numbers = np.arange(fine)
    levels = sorted({count for count in counts if coarse < count < fine} | {fine, coarse})
    for children, level in itertools.pairwise(levels[::-1]):
        numbers = numbers * level // children
    return numbers


def similar_classes(vectors: np.ndarray, *counts: int) -> np.ndarray:
    """Groups of nearly equal size whose classes, one a row of `vectors`, resemble each other.

    With the `counts` of several levels, the groups that share a parent are alike too.
    """
    edges, groups = _neighbour_graph(vectors.astype(np.float64)), max(counts)
    ancestry = [parents(counts, groups, count) for count in sorted(counts)]

    def divide(members: np.ndarray, leaves: np.ndarray) -> list[np.ndarray]:
        if len(leaves) == 1:
            return [members]
        families = next(level[leaves] for level in ancestry if np.ptp(level[leaves]))
        is_left = families < families.min() + (np.ptp(families) + 1) // 2
        left, right = _bisect(edges[np.ix_(members, members)], is_left.sum(), (~is_left).sum())
        return divide(members[left], leaves[is_left]) + divide(members[right], leaves[~is_left])

    found = divide(np.arange(len(vectors)), np.arange(groups))
    result = np.empty(len(vectors), int)
    for number, members in enumerate(sorted(found, key=min) if len(set(counts)) == 1 else found):
        result[members] = number
    return result


def random_classes(count: int, groups: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(count) % groups


def following_features(squares: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Equal groups of features; each prefers the classes that hold most of its squared weight."""
    groups = classes.max() + 1
    mass = np.stack([squares[:, classes == number].mean(axis=1) for number in range(groups)], 1)
    shares = mass / (mass.sum(axis=1, keepdims=True) + 1e-30)
    room = np.bincount(np.arange(len(squares)) % groups)
    result = np.full(len(squares), -1)
    for index in np.argsort(-shares, axis=None, kind="stable"):
        feature, number = divmod(index, groups)
        if result[feature] < 0 and room[number]:
            result[feature] = number
            room[number] -= 1
    return result


def harden(logits: np.ndarray) -> np.ndarray:
    """Each unit's likeliest group, except that an empty group takes the unit that minds least."""
    groups = len(logits)
    result = logits.argmax(axis=0)
    for number in np.setdiff1d(np.arange(groups), result):
        can_leave = np.bincount(result, minlength=groups)[result] > 1
        regret = logits.max(axis=0) - logits[number]
        result[np.where(can_leave, regret, np.inf).argmin()] = number
    return result
