"""Performing runs on this machine."""

import os
import queue
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from pcann_tf.studies.runs import Run
from pcann_tf.studies.worker import Worker

# Each run as it ends, and why it failed, if it did.
Endings = Generator[tuple[Run, str | None]]


def perform(runs: Sequence[Run], home: Path, jobs: int) -> Endings:
    threads = max((os.cpu_count() or 1) // jobs, 1) if jobs > 1 else None
    workers = [Worker(home, threads) for _ in range(min(jobs, len(runs)))]
    idle: queue.Queue[Worker] = queue.Queue()
    for worker in workers:
        idle.put(worker)

    def one(run: Run) -> tuple[Run, str | None]:
        worker = idle.get()
        try:
            return run, worker.perform(run)
        finally:
            idle.put(worker)

    pool = ThreadPoolExecutor(jobs)
    try:
        yield from (done.result() for done in as_completed([pool.submit(one, r) for r in runs]))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.stop()
