"""Each command and its Python call, on a small input and a large one."""

import contextlib
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import pcann_tf
from benchmarks.options import DATA, MODEL
from benchmarks.timing import Results, median_seconds, time_command
from pcann_tf.data.dataset import Dataset

SMALL_MODEL = "digits-pcann"
EVALUATIONS = ("accuracy", "ood", "texture", "explain", "flatness", "compression")


def _jobs(model: str, data: str) -> dict[str, tuple[str, dict[str, Any]]]:
    """Name -> a command and its settings. Those that train do so briefly."""
    scored = {"model": model, "data": data}
    return {
        "train": ("train", {"data": data, "arch": "fast-16", "epochs": 2}),
        "predict": ("predict", scored),
        **{f"evaluate {test}": ("evaluate", scored | {"tests": test}) for test in EVALUATIONS},
        "explain": ("explain", scored),
        "export serving": ("export", {"model": model}),
        "export int8": ("export", scored | {"format": "litert", "int8": True}),
        "publish": ("publish", scored),
        "incremental": ("incremental", {"data": data, "arch": "mlp", "epochs": 1}),
        "fewshot": ("fewshot", {"data": data, "epochs": 1, "episodes": 10, "test_episodes": 100}),
    }


def _time_both(command: str, settings: dict[str, Any], folder: Path) -> Results:
    def writing_to(name: str) -> dict[str, Any]:
        suffix = ".csv" if command == "predict" else ".tflite" if "int8" in settings else ""
        return settings | {"zoo" if command == "publish" else "out": f"{folder / name}{suffix}"}

    flags = (f"--{key}={value}" for key, value in writing_to("command").items())
    whole, start = time_command(command, *flags), time.perf_counter()
    with contextlib.redirect_stdout(sys.stderr):
        getattr(pcann_tf, command)(**writing_to("call"))
    return {"command": whole["seconds"], "call": time.perf_counter() - start}


def time_commands(folder: Path) -> Results:
    """Seconds for each. A call finds TensorFlow started, so the gap is start-up."""
    sizes = {"small": _jobs(SMALL_MODEL, "digits"), "large": _jobs(MODEL.value, DATA.value)}
    del sizes["small"]["evaluate texture"]  # digits are too small for the encoder
    return {
        size: {name: _time_both(*job, folder / size / name) for name, job in jobs.items()}
        for size, jobs in sizes.items()
    }


def time_predicting(dataset: Dataset, folder: Path) -> Results:
    """Images a second: of `pcann predict` on the test files, and of its model on their pixels.

    Start-up is the command's time for one file.
    """
    files = Path(DATA.value) / "test"
    classifier, pixels = pcann_tf.zoo.find(MODEL.value).classifier(), dataset.test.images[:]
    predict = partial(time_command, "predict", f"--model={MODEL.value}", f"--out={folder}/all.csv")
    calls = {
        "model": partial(classifier.logits, pixels),
        "command": partial(predict, str(files)),
        "start_up": partial(predict, str(next(files.glob("*/*")))),
    }
    seconds = median_seconds(calls, 3)
    return {
        "seconds": seconds,
        "model": len(pixels) / seconds["model"],
        "command": len(pixels) / (seconds["command"] - seconds["start_up"]),
    }
