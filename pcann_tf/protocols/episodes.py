"""Episodes of a few images from each of a few classes."""

from dataclasses import dataclass

import numpy as np

from pcann_tf.data.dataset import Examples


@dataclass(frozen=True, eq=False)
class Pool:
    """The images of some classes. Each of `turns` quarter turns of a class is a class of its own.

    An item is an image in one turn: its row times `turns`, plus the turn.
    """

    examples: Examples
    members: list[np.ndarray]
    turns: int

    @classmethod
    def of(cls, examples: Examples, classes: np.ndarray, turns: int) -> Pool:
        rows = [np.flatnonzero(examples.labels == number) for number in classes]
        return cls(examples, [own * turns + turn for own in rows for turn in range(turns)], turns)

    def queries(self, shots: int, most: int) -> int:
        """How many images each class can spare."""
        return min(min(map(len, self.members)) - shots, most)

    def draw(self, ways: int, each: int, rng: np.random.Generator) -> np.ndarray:
        """Items, with a row for each class."""
        classes = rng.choice(len(self.members), ways, replace=False)
        return np.array([rng.choice(self.members[c], each, replace=False) for c in classes])

    def pixels(self, items: np.ndarray) -> np.ndarray:
        rows, turns = np.divmod(items.ravel(), self.turns)
        images = self.examples.images[rows]
        for turn in range(1, self.turns):
            images[turns == turn] = np.rot90(images[turns == turn], turn, axes=(1, 2))
        return images
