"""A command's cost in epochs of WRN-16-8, on a machine whose speed drifts."""

import functools
import json
import multiprocessing
import signal
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import Results, peak_gb, start_python, untrained
from pcann_tf import runtime
from pcann_tf.data.loading import load
from pcann_tf.files import replace_file, to_json
from pcann_tf.settings import Settings

WRN_BATCH = 64
# Turns grow with the run, so that a short run has many and a long one is seldom paused.
SHORTEST_TURN, LONGEST_TURN, TURN_SHARE = 30.0, 300.0, 0.1


@functools.cache
def _wrn_step(data: str) -> tuple[Callable[[], Any], float]:
    """A warmed-up step, and how many of them make an epoch."""
    runtime.favour_large_batches()
    runtime.start_tensorflow()
    import keras

    dataset = load(Settings(data=data))
    model = untrained("wrn-16-8", dataset)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(1e-4), loss, jit_compile=False)
    batch = dataset.train.take(np.arange(WRN_BATCH))
    step = functools.partial(model.train_on_batch, batch.images[:].astype("float32"), batch.labels)
    for _ in range(2):
        step()
    return step, len(dataset.train) / WRN_BATCH


def _time_wrn_epoch(data: str) -> float:
    step, steps = _wrn_step(data)
    start = time.perf_counter()
    step()
    return steps * (time.perf_counter() - start)


def time_in_wrn_epochs(data: str, log: Path, *arguments: str) -> Results:
    """Run `pcann ARGUMENTS`, and pause it now and then to time one step of the WRN.

    Each turn is priced by the step that follows it. `log` keeps the turns until the command ends,
    so a command that is stopped and goes on is charged for all of them.
    """
    turns = json.loads(log.read_bytes()) if log.exists() else []
    # The WRN has a process of its own, since a child's peak memory starts at its parent's.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as yardstick, ThreadPoolExecutor(1) as waiter:
        process = start_python("-m", "pcann_tf", *arguments)
        peak = waiter.submit(peak_gb, process)
        try:
            has_ended, length = False, SHORTEST_TURN
            while not has_ended:
                start = time.perf_counter()
                has_ended = bool(wait([peak], length).done)
                seconds = time.perf_counter() - start
                process.send_signal(signal.SIGSTOP)
                price = yardstick.submit(_time_wrn_epoch, data).result()
                turns.append((seconds, price))
                spent = sum(seconds for seconds, _ in turns)
                length = min(max(TURN_SHARE * spent, SHORTEST_TURN), LONGEST_TURN)
                # The next turn is charged in advance, in case the benchmark is stopped during it.
                replace_file(log, to_json([*turns, (length, price)]))
                process.send_signal(signal.SIGCONT)
        finally:
            process.kill()
    results = {
        "peak_gb": peak.result(),
        "seconds": sum(seconds for seconds, _ in turns),
        "wrn_epochs": sum(seconds / wrn_epoch for seconds, wrn_epoch in turns),
    }
    log.unlink()
    return results
