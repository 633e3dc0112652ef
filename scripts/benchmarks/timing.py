"""Ways to time a call or a process."""

import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import pcann_tf
from pcann_tf.data.dataset import Dataset

Results = dict[str, Any]


def median_seconds(calls: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """The calls take turns, so that drift hits all alike. The first round warms up, untimed."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _, (name, call) in itertools.product(range(repeats + 1), calls.items()):
        start = time.perf_counter()
        call()
        times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def start_python(*arguments: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, *arguments], stdout=sys.stderr)


def peak_gb(process: subprocess.Popen[bytes]) -> float:
    """Wait for the process to succeed, and give its peak memory."""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{process.args!r} failed.")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def time_python(*arguments: str) -> Results:
    start = time.perf_counter()
    peak = peak_gb(start_python(*arguments))
    return {"seconds": time.perf_counter() - start, "peak_gb": peak}


def time_command(*arguments: str) -> Results:
    return time_python("-m", "pcann_tf", *arguments)


def untrained(arch: str, dataset: Dataset) -> Any:
    return pcann_tf.models.build(arch, dataset.image_shape, len(dataset.classes))
