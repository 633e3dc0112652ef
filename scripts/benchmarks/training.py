"""Whole training commands, and the reading of their data."""

import csv
import itertools
import os
import statistics
import zlib
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.options import DATA
from benchmarks.timing import Results, median_seconds, time_command, time_python
from benchmarks.yardstick import time_in_wrn_epochs
from pcann_tf.data.loading import load
from pcann_tf.publishing.card import Card
from pcann_tf.settings import Settings


def sibling_share(groups: list[list[str]], table: Path) -> float:
    """The share of class pairs from one superclass that share a group."""
    with table.open(newline="", encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    group_of = {name: number for number, names in enumerate(groups) for name in names}
    pairs = itertools.combinations(rows, 2)
    return statistics.mean(group_of[a[0]] == group_of[b[0]] for a, b in pairs if a[1] == b[1])


def time_training(folder: Path, *options: str) -> Results:
    options += (f"--data={DATA.value}", f"--out={folder}")
    # Only the same command goes on from a checkpoint, and from the turns that led to it.
    log = folder.parent / f"turns-{zlib.crc32(repr(options).encode()):x}.json"
    results = time_in_wrn_epochs(DATA.value, log, "train", *options)
    card, table = Card.read(folder), Path(DATA.value) / "superclasses.csv"
    results |= {"accuracy": card.metrics["accuracy"], "group_sizes": list(map(len, card.groups))}
    return results | ({"siblings": sibling_share(card.groups, table)} if table.exists() else {})


def time_streaming(folder: Path) -> Results:
    """As many steps on ten times the data, with a network so small that it hides no slowness."""
    source, larger = Path(DATA.value).resolve(), folder / "tenfold"
    for images, copy in itertools.product((source / "train").iterdir(), range(10)):
        (larger / "train" / images.name).mkdir(parents=True, exist_ok=True)
        (larger / "train" / images.name / str(copy)).symlink_to(images)
    (larger / "test").symlink_to(source / "test")
    results = {}
    for name, data, epochs in (("once", source, 10), ("tenfold", larger, 1)):
        load_code = f"import pcann_tf; pcann_tf.load_data({str(data)!r}, domain='none')"
        results[f"{name}_decoding"] = time_python("-c", load_code)
        options = (f"--data={data}", "--domain=none", f"--epochs={epochs}", "--arch=fast-4")
        results[name] = time_command("train", *options, f"--out={folder}/{name}_model")
    return results


def time_loading(folder: Path) -> Results:
    """The training images, from their files to batches in memory. Imports are not timed."""
    import keras

    source, caches = Path(DATA.value) / "train", map(str, itertools.count())

    def ours(is_first: bool) -> None:
        if is_first:
            os.environ["PCANN_CACHE"] = str(folder / "caches" / next(caches))
        for part in load(Settings(data=str(source))).parts.values():
            np.asarray(part.images)

    def theirs() -> None:
        options = {"image_size": (32, 32), "batch_size": 256, "verbose": False}
        list(keras.utils.image_dataset_from_directory(source, **options))

    calls = {"first": partial(ours, True), "cached": partial(ours, False)}
    return {"seconds": median_seconds({"keras": theirs, **calls}, 3)}
