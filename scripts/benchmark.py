"""Time pcann_tf against plain float32 Keras WRN-16-8, side by side. Run it on a quiet machine.

python scripts/benchmark.py --data=CIFAR100_FOLDER [--parts=steps,predict,fraction,full]
"""

import csv
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

import pcann_tf
from pcann_tf import runtime
from pcann_tf.data.dataset import Dataset
from pcann_tf.data.loading import load
from pcann_tf.publishing.card import Card
from pcann_tf.settings import Settings
from pcann_tf.training.recipes import fast

PARTS = ("steps", "predict", "fraction", "full")
DATA = flags.DEFINE_string("data", None, "CIFAR-100, as {train,test}/CLASS/*.png.", required=True)
CHOSEN = flags.DEFINE_list("parts", ",".join(PARTS), "What to measure.")
OUT = flags.DEFINE_string("out", None, "A folder in which to keep the models and results.json.")
METHOD = flags.DEFINE_string("method", "pcann", "The method of the fraction and full runs.")
STEPS = flags.DEFINE_integer("steps", 24, "Timed steps of each network.", lower_bound=2)
flags.register_validator("parts", set(PARTS).issuperset, f"choose from {', '.join(PARTS)}")
WRN_BATCH = 64
Results = dict[str, Any]


def median_seconds(calls: dict[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """The calls take turns, so that drift hits all alike. The first round warms up, untimed."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _, (name, call) in itertools.product(range(repeats + 1), calls.items()):
        start = time.perf_counter()
        call()
        times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def time_command(*arguments: str) -> Results:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "pcann_tf", *arguments], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"pcann {arguments[0]} failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": time.perf_counter() - start, "peak_gb": peak / 1e9}


def sibling_share(groups: list[list[str]], table: Path) -> float:
    """The share of class pairs from one superclass that share a group."""
    with table.open(newline="", encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    group_of = {name: number for number, names in enumerate(groups) for name in names}
    pairs = itertools.combinations(rows, 2)
    return statistics.mean(group_of[a[0]] == group_of[b[0]] for a, b in pairs if a[1] == b[1])


def time_training(folder: Path, *options: str) -> Results:
    options += (f"--data={DATA.value}", f"--method={METHOD.value}", f"--out={folder}")
    results = time_command("train", *options)
    card, table = Card.read(folder), Path(DATA.value) / "superclasses.csv"
    results |= {"accuracy": card.metrics["accuracy"], "group_sizes": list(map(len, card.groups))}
    return results | ({"siblings": sibling_share(card.groups, table)} if table.exists() else {})


def wide_resnet(dataset: Dataset) -> Any:
    shape, classes = dataset.image_shape, len(dataset.classes)
    return pcann_tf.models.build("wrn-16-8", shape, classes, dataset.train.images)


def time_wrn_epoch(dataset: Dataset) -> float:
    import keras

    model = wide_resnet(dataset)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-4), loss, jit_compile=False)
    batch = dataset.train.take(np.arange(WRN_BATCH))
    step = partial(model.train_on_batch, batch.images.astype("float32"), batch.labels)
    return median_seconds({"wrn": step}, STEPS.value)["wrn"] * len(dataset.train) / WRN_BATCH


def time_steps(dataset: Dataset) -> Results:
    """The default network's step, plain and grouped, at the image size of the grouping phase."""
    from pcann_tf.data.batches import Batches
    from pcann_tf.graph import copy_model
    from pcann_tf.training.optimizers import OPTIMIZERS
    from pcann_tf.training.step import Engine, choose_engine, make_step

    recipe = fast(Settings(), dataset)
    grouping = next(phase for phase in recipe.phases if phase.form == "grouped")
    height, width = (round(side * grouping.scale) for side in dataset.image_shape[:2])
    batches = Batches(dataset.train, recipe.batch_size, grouping.augmentation, seed=0)
    images, labels = batches.get(0, (height, width))

    def stepper(engine: Engine, grouped: bool = False) -> Callable[[], float]:
        model = pcann_tf.models.build(recipe.arch, dataset.image_shape, len(dataset.classes))
        model = copy_model(model, dtype=engine.dtype_policy)
        model = pcann_tf.group(model) if grouped else model
        optimizer = OPTIMIZERS[recipe.optimizer](**recipe.optimizer_options)
        optimizer.build(model.trainable_variables)
        step = make_step(model, optimizer, tuple(images.shape), recipe.label_smoothing, engine)
        return lambda: float(step(images, labels)[0])

    default = choose_engine(Settings(), runtime.describe_hardware(), work=np.inf)
    calls = {"plain": stepper(default), "grouped": stepper(default, grouped=True)}
    seconds = median_seconds(calls, STEPS.value)
    stock = stepper(Engine("float32", xla=False, winograd=False))
    seconds |= median_seconds({"stock_float32": stock}, max(STEPS.value // 6, 2))
    return {
        "images_per_second": {name: recipe.batch_size / value for name, value in seconds.items()},
        "grouping_overhead": seconds["grouped"] / seconds["plain"] - 1,
    }


def measure(folder: Path) -> Results:
    results: Results = {}
    # The commands go first: a child's peak memory starts at its parent's.
    if "predict" in CHOSEN.value:
        arguments = ("--model=cifar100-pcann", f"--out={folder}/test.csv", f"{DATA.value}/test")
        results["predict_command"] = time_command("predict", *arguments)
    for part, options in {"fraction": ["--fraction=0.1"], "full": []}.items():
        if part in CHOSEN.value:
            results[part] = time_training(folder / part, *options)

    runtime.start_tensorflow()
    dataset = load(Settings(data=DATA.value))
    if trained := {"fraction", "full"}.intersection(results):
        results["wrn_epoch_seconds"] = time_wrn_epoch(dataset)
    for part in trained:
        results[part]["wrn_epochs"] = results[part]["seconds"] / results["wrn_epoch_seconds"]
    if "steps" in CHOSEN.value:
        results["steps"] = time_steps(dataset)
    return results | {"hardware": runtime.describe_hardware(), **runtime.library_versions()}


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(OUT.value or scratch)
        folder.mkdir(parents=True, exist_ok=True)
        text = json.dumps(measure(folder), indent=2)
        (folder / "results.json").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    app.run(main)
