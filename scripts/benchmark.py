"""Time pcann_tf against plain float32 Keras WRN-16-8, side by side. Run it on a quiet machine.

python scripts/benchmark.py --data=CIFAR100_FOLDER [--parts=steps,full,...] [-- TRAIN_FLAGS]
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
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from scipy.spatial import distance

import pcann_tf
from pcann_tf import runtime
from pcann_tf.data.dataset import Dataset
from pcann_tf.data.loading import load
from pcann_tf.publishing.card import Card
from pcann_tf.settings import Settings
from pcann_tf.training.recipes import Recipe, fast, long_tail

PARTS = ("loading", "streaming", "steps", "rules", "predict", "evaluate", "fraction", "full")
# These time single images, so they need a process in which oneDNN is at TensorFlow's default.
SERVING_PARTS = ("split", "export")
DATA = flags.DEFINE_string("data", None, "CIFAR-100, as {train,test}/CLASS/*.png.", required=True)
CHOSEN = flags.DEFINE_list("parts", ",".join(PARTS), "What to measure.")
OUT = flags.DEFINE_string("out", None, "A folder in which to keep the models and results.json.")
MODEL = flags.DEFINE_string("model", "cifar100-pcann", "The model to export and to predict with.")
PEERS = {
    name: flags.DEFINE_string(
        name, None, f"For that part: the Python of an environment with {name}."
    )
    for name in ("pcx", "torch")
}
STEPS = flags.DEFINE_integer("steps", 24, "Timed steps of each network.", lower_bound=2)
flags.register_validator(
    "parts",
    lambda parts: set(parts) <= {*PARTS, *PEERS} or set(parts) <= set(SERVING_PARTS),
    f"choose from {', '.join([*PARTS, *PEERS])}; or from {', '.join(SERVING_PARTS)}",
)
flags.register_multi_flags_validator(
    ["parts", *PEERS],
    lambda given: all(given[name] for name in PEERS if name in given["parts"]),
    "pcx needs --pcx=PYTHON, and torch --torch=PYTHON",
)
WRN_BATCH = 64
SERVING_BATCHES = (1, 64)
# Name -> the width of each hidden layer, and the sweeps. The first and last are pcx's benchmarks.
PCX_NETWORKS = {
    "mlp_128": ((128,) * 3, 5),
    "mlp_800": ((800,) * 3, 20),
    "vgg_5": ((128, 256, 512, 512), 7),
}
Results = dict[str, Any]


def median_seconds(calls: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """The calls take turns, so that drift hits all alike. The first round warms up, untimed."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _, (name, call) in itertools.product(range(repeats + 1), calls.items()):
        start = time.perf_counter()
        call()
        times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def time_python(*arguments: str) -> Results:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"python {' '.join(arguments)} failed.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"seconds": time.perf_counter() - start, "peak_gb": peak / 1e9}


def time_command(*arguments: str) -> Results:
    return time_python("-m", "pcann_tf", *arguments)


def sibling_share(groups: list[list[str]], table: Path) -> float:
    """The share of class pairs from one superclass that share a group."""
    with table.open(newline="", encoding="utf-8") as file:
        _, *rows = csv.reader(file)
    group_of = {name: number for number, names in enumerate(groups) for name in names}
    pairs = itertools.combinations(rows, 2)
    return statistics.mean(group_of[a[0]] == group_of[b[0]] for a, b in pairs if a[1] == b[1])


def time_training(folder: Path, *options: str) -> Results:
    options += (f"--data={DATA.value}", f"--out={folder}")
    results = time_command("train", *options)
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


def untrained(arch: str, dataset: Dataset) -> Any:
    return pcann_tf.models.build(arch, dataset.image_shape, len(dataset.classes))


def time_wrn_epoch(dataset: Dataset) -> float:
    import keras

    model = untrained("wrn-16-8", dataset)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-4), loss, jit_compile=False)
    batch = dataset.train.take(np.arange(WRN_BATCH))
    step = partial(model.train_on_batch, batch.images[:].astype("float32"), batch.labels)
    return median_seconds({"wrn": step}, STEPS.value)["wrn"] * len(dataset.train) / WRN_BATCH


def one_step(
    model: Any, recipe: Recipe, engine: Any, settings: Settings, dataset: Dataset, batch: Any
) -> Callable[[], Any]:
    from pcann_tf.training.criteria import criterion_for
    from pcann_tf.training.optimizers import OPTIMIZERS
    from pcann_tf.training.step import Learner, classification

    optimizer = OPTIMIZERS[recipe.optimizer](**recipe.optimizer_options)
    criterion, (images, labels) = criterion_for("ce", dataset.train, recipe.label_smoothing), batch
    score = classification(criterion.loss)
    learner = Learner(model, optimizer, tuple(images.shape), score, engine, settings)
    return partial(learner.learn, 0, 0, 1e-4, *criterion.batch(images, labels, 0.0, 0))


def time_rules(dataset: Dataset) -> Results:
    """Milliseconds for a step of each learning rule, with 20 sweeps and batches of 128."""
    from pcann_tf.training.step import engine_for

    variants = {
        "backprop": Settings(),
        "fixed_pred": Settings(learning_rule="fixed_pred"),
        "fixed_pred_iterated": Settings(learning_rule="fixed_pred", iterate=True),
        "strict": Settings(learning_rule="strict"),
    }
    recipe, hardware, results = long_tail(Settings(), dataset), runtime.describe_hardware(), {}
    sample = dataset.train.take(np.arange(recipe.batch_size))
    batch = (sample.images[:].astype("float32"), sample.labels)
    for arch in ("mlp", "cnn"):
        calls = {}
        for name, settings in variants.items():
            model = untrained(arch, dataset)
            engine = engine_for(model, np.inf, settings, hardware)
            calls[name] = one_step(model, recipe, engine, settings, dataset, batch)
        seconds = median_seconds(calls, max(STEPS.value // 3, 2))
        results[arch] = {name: 1000 * value for name, value in seconds.items()}
    return results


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


def time_steps(dataset: Dataset) -> Results:
    """The default network's step, plain and grouped, at the image size of the grouping phase."""
    from pcann_tf.data.batches import Batches
    from pcann_tf.graph.copying import copy_model
    from pcann_tf.training.step import Engine, choose_engine

    recipe = fast(Settings(), dataset)
    grouping = next(phase for phase in recipe.phases if phase.form == "grouped")
    height, width = (round(side * grouping.scale) for side in dataset.image_shape[:2])
    batches = Batches(dataset.train, recipe.batch_size, grouping.augmentation, seed=0)
    images, labels = batches.get(0, (height, width))

    def stepper(engine: Engine, grouped: bool = False) -> Callable[[], Any]:
        model = copy_model(untrained(recipe.arch, dataset), dtype=engine.dtype_policy)
        model = pcann_tf.group(model) if grouped else model
        return one_step(model, recipe, engine, Settings(), dataset, (images, labels))

    hardware = runtime.describe_hardware()
    default = choose_engine(Settings(), hardware, work=np.inf)
    calls = {"plain": stepper(default), "grouped": stepper(default, grouped=True)}
    steps = itertools.count()
    calls["input_pipeline"] = lambda: float(batches.get(next(steps), (height, width))[1][0])
    seconds = median_seconds(calls, STEPS.value)
    has_bfloat16 = any("bf16" in name for name in hardware["vector_instructions"])
    for precision in ("float32", "bfloat16")[: 1 + has_bfloat16]:
        stock = stepper(Engine(precision, xla=False, winograd=False))
        seconds |= median_seconds({f"stock_{precision}": stock}, max(STEPS.value // 6, 2))
    return {
        "images_per_second": {name: recipe.batch_size / value for name, value in seconds.items()},
        "grouping_overhead": seconds["grouped"] / seconds["plain"] - 1,
        "input_share": seconds["input_pipeline"] / seconds["plain"],
    }


def in_tf_function(model: Any) -> Callable[[Any], Any]:
    import tensorflow as tf

    return tf.function(lambda images: model(images, training=False), autograph=False)


def rates(predictors: dict[str, Callable[[Any], Any]], dataset: Dataset) -> Results:
    """Images a second for each predictor, at each batch size."""
    results = {}
    for size in SERVING_BATCHES:
        images = dataset.test.images[:size].astype("float32")
        # Several calls in a row, as a busy server makes them.
        count = max(16 // size, 1)

        def burst(predict: Callable[[Any], Any], images: Any = images, count: int = count) -> None:
            for _ in range(count):
                predict(images)

        calls = {name: partial(burst, predict) for name, predict in predictors.items()}
        seconds = median_seconds(calls, max(STEPS.value // 3, 2))
        results[f"batch_{size}"] = {name: count * size / value for name, value in seconds.items()}
    return results


def time_split(dataset: Dataset) -> Results:
    """The zoo's network and its deep tree, and two untrained ways to the same saving."""
    from pcann_tf.graph.tracing import multiply_adds
    from pcann_tf.grouping.planning import groups_by_stage

    whole = pcann_tf.zoo.load("cifar100-baseline")
    models = {
        "whole": whole,
        "2,2,2": pcann_tf.zoo.load("cifar100-pcann-deep"),
        "narrowed": untrained("fast-50", dataset),
        "2,4,4": pcann_tf.split(pcann_tf.group(whole, groups_by_stage(whole, [2, 4, 4]))),
    }
    return {
        "weights": {name: model.count_params() for name, model in models.items()},
        "multiply_adds": {name: multiply_adds(model) for name, model in models.items()},
        **rates({name: in_tf_function(model) for name, model in models.items()}, dataset),
    }


def time_exports(dataset: Dataset, folder: Path) -> Results:
    import tensorflow as tf

    export, find = partial(pcann_tf.export, MODEL.value), pcann_tf.zoo.find
    served = tf.saved_model.load(export("serving", folder / "serving").path)
    int8 = export("litert", folder / "int8.tflite", int8=True, data=DATA.value)
    predictors = {
        "wrn_16_8": in_tf_function(untrained("wrn-16-8", dataset)),
        "keras": in_tf_function(find(MODEL.value).load()),
        "serving": lambda x: served.signatures["serving_default"](images=x)["probabilities"],
        "litert_float32": find(export("litert", folder / "float.tflite").path).classifier().forward,
        "litert_int8": find(int8.path).classifier().forward,
    }
    images = dataset.test.images[:256].astype("float32")
    gap = predictors["serving"](images) - tf.nn.softmax(predictors["keras"](images))
    return {
        "largest_serving_difference": float(np.abs(gap).max()),
        "int8": int8.card.metrics,
        **rates(predictors, dataset),
    }


def measure(folder: Path, train_flags: list[str]) -> Results:
    results: Results = {}
    # The commands go first: a child's peak memory starts at its parent's.
    if "predict" in CHOSEN.value:
        arguments = (f"--model={MODEL.value}", f"--out={folder}/test.csv", f"{DATA.value}/test")
        results["predict_command"] = time_command("predict", *arguments)
    if "evaluate" in CHOSEN.value:
        arguments = (
            f"--model=cifar100-baseline,{MODEL.value}",
            f"--data={DATA.value}",
            f"--out={folder}/report",
        )
        results["evaluate_command"] = time_command("evaluate", *arguments)
    if "streaming" in CHOSEN.value:
        results["streaming"] = time_streaming(folder)
    for part, options in {"fraction": ["--fraction=0.1"], "full": []}.items():
        if part in CHOSEN.value:
            results[part] = time_training(folder / part, *options, *train_flags)

    if not set(CHOSEN.value) <= set(SERVING_PARTS):
        runtime.favour_large_batches()
    runtime.start_tensorflow()
    dataset = load(Settings(data=DATA.value))
    if trained := {"fraction", "full"}.intersection(results):
        results["wrn_epoch_seconds"] = time_wrn_epoch(dataset)
    for part in trained:
        results[part]["wrn_epochs"] = results[part]["seconds"] / results["wrn_epoch_seconds"]
    if "loading" in CHOSEN.value:
        results["loading"] = time_loading(folder)
    if "steps" in CHOSEN.value:
        results["steps"] = time_steps(dataset)
    if "rules" in CHOSEN.value:
        results["rules"] = time_rules(dataset)
    if "pcx" in CHOSEN.value:
        results["pcx"] = {name: time_against_pcx(name, dataset, folder) for name in PCX_NETWORKS}
    if "torch" in CHOSEN.value:
        results["torch"] = {
            side: time_against_torch(side, dataset, folder) for side in (16, 24, 32)
        }
    if "split" in CHOSEN.value:
        results["split"] = time_split(dataset)
    if "export" in CHOSEN.value:
        results["export"] = time_exports(dataset, folder)
    return results | {"hardware": runtime.describe_hardware(), **runtime.library_versions()}


def main(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(OUT.value or scratch)
        folder.mkdir(parents=True, exist_ok=True)
        os.environ["PCANN_CACHE"] = scratch  # so that no run profits from an earlier benchmark
        text = json.dumps(measure(folder, arguments[1:]), indent=2)
        (folder / "results.json").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    app.run(main)
