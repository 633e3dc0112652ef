"""Steps beside those of PyTorch and of pcx."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from scipy.spatial import distance

import pcann_tf
from benchmarks.options import PEERS, STEPS
from benchmarks.steps import one_step
from benchmarks.timing import Results, median_seconds, untrained
from pcann_tf import runtime
from pcann_tf.data.dataset import Dataset
from pcann_tf.settings import Settings
from pcann_tf.training.recipes import fast

# Name -> the width of each hidden layer, and the sweeps. The first and last are pcx's benchmarks.
PCX_NETWORKS = {
    "mlp_128": ((128,) * 3, 5),
    "mlp_800": ((800,) * 3, 20),
    "vgg_5": ((128, 256, 512, 512), 7),
}


@contextmanager
def peer_step(name: str, path: Path) -> Iterator[Callable[[], None]]:
    """One step of another library, in a process of its own that reads `path`."""
    script = Path(__file__).with_name(f"{name}_peer.py")
    command = list(map(str, (PEERS[name].value, script, path)))
    with subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:

        def step() -> None:
            if not (peer.stdin and peer.stdout and peer.stdin.write(b"\n") and peer.stdout.read(1)):
                sys.exit(f"{name} failed.")

        yield step


def time_against_torch(side: int, dataset: Dataset, folder: Path) -> Results:
    """Images a second for the default network's step, from the same weights on the same batch."""
    from pcann_tf.data.batches import Batches
    from pcann_tf.training.step import engine_for

    settings, path = Settings(method="baseline"), folder / "torch.npz"
    recipe = fast(settings, dataset)
    model, how = untrained(recipe.arch, dataset), recipe.phases[-1].augmentation
    batch = Batches(dataset.train, recipe.batch_size, how, seed=0).get(0, (side, side))
    kernels = {item.name: item.kernel.numpy() for item in model.layers if hasattr(item, "kernel")}
    np.savez(path, images=batch[0], labels=batch[1], **kernels)
    engine = engine_for(model, np.inf, settings, runtime.describe_hardware())
    ours = one_step(model, recipe, engine, settings, dataset, batch)
    with peer_step("torch", path) as theirs:
        theirs()
        losses = [ours()[0], float(np.load(path)["loss"])]
        seconds = median_seconds({"pcann_tf": ours, "torch": theirs}, STEPS.value)
    return {key: recipe.batch_size / value for key, value in seconds.items()} | {
        "first_losses": losses
    }


def time_against_pcx(name: str, dataset: Dataset, folder: Path) -> Results:
    """Milliseconds for a step of Strict, from the same weights on the same batch of 128."""
    import keras

    from pcann_tf.training.step import Learner, classification, engine_for

    (widths, sweeps), sample = PCX_NETWORKS[name], dataset.train.sample()[:128] / np.float32(255)
    images = sample if name == "vgg_5" else sample[:, :28, :28, 0].reshape(len(sample), -1)
    targets, rate = np.eye(10, dtype="float32")[np.arange(len(images)) % 10], 1e-4
    model = keras.Sequential([keras.Input(images.shape[1:])])
    for width in widths:
        if images.ndim == 2:
            model.add(keras.layers.Dense(width, "relu"))
        else:
            model.add(keras.layers.Conv2D(width, 3, padding="same", activation="relu"))
            model.add(keras.layers.MaxPooling2D())
    model.add(keras.layers.Flatten())
    model.add(keras.layers.Dense(10))
    start, path = model.get_weights(), folder / f"{name}.npz"
    settings = Settings(learning_rule="strict", sweeps=sweeps, step_size=0.1)
    np.savez(path, *start, images=images, targets=targets, sweeps=sweeps, step_size=0.1, rate=rate)

    engine = engine_for(model, np.inf, settings, runtime.describe_hardware())
    score = classification(pcann_tf.losses.CrossEntropy(reduction="sum"))  # as pcx's energy is
    learner = Learner(model, keras.optimizers.SGD(), images.shape, score, engine, settings)
    ours = partial(learner.learn, 0, 0, rate, images, targets, np.ones(len(images), "float32"))
    with peer_step("pcx", path) as theirs:
        ours()
        theirs()
        kernels = zip(start[::2], model.get_weights()[::2], np.load(path).values(), strict=True)
        cosines = [1 - distance.cosine((a - k).ravel(), (b - k).ravel()) for k, a, b in kernels]
        repeats = 8 * STEPS.value if images.ndim == 2 else max(STEPS.value // 8, 2)
        seconds = median_seconds({"strict": ours, "pcx": theirs}, repeats)
    return {key: 1000 * value for key, value in seconds.items()} | {
        "update_cosines": list(map(float, cosines))
    }
