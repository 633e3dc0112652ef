"""Performing runs on a Ray cluster. Data travels to the nodes, and finished folders travel back."""

import logging
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import filelock

import pcann_tf
from pcann_tf.data import cache
from pcann_tf.errors import InputError, first_line
from pcann_tf.runtime import import_extra
from pcann_tf.studies import inputs, parcels
from pcann_tf.studies.local import Endings
from pcann_tf.studies.runs import Run
from pcann_tf.studies.worker import Worker, log_of

# How often a run starts again after its node is lost.
RETRIES = 3


@dataclass(frozen=True)
class _Shipment:
    """`name` is the path's own, among the files. `parcels` are references into Ray's store."""

    digest: str
    name: str
    parcels: list[Any]

    def unpacked(self, home: Path) -> str:
        import ray

        with filelock.FileLock(home / f"{self.digest}.lock"):
            if not (home / self.digest).exists():
                parcels.unpack(map(ray.get, self.parcels), home, self.digest)
        return str(home / self.digest / self.name)


def _on_node(
    run: Run,
    shipments: dict[str, _Shipment],
    made: list[parcels.Parcel],
    threads: int,
    version: str,
) -> tuple[str | None, bytes, list[parcels.Parcel]]:
    """Why the run failed, its log, and its folders."""
    data, home = cache.folder("shipped-data"), cache.folder("cluster-runs")
    if pcann_tf.__version__ != version:
        return f"A node has pcann_tf {pcann_tf.__version__}, and not {version}.", b"", []
    if not data or not home:
        return "A node cannot write in its cache; set PCANN_CACHE there.", b"", []
    parcels.unpack(made, home)
    worker, log = Worker(home, threads), log_of(run, home)
    local = run.moved(lambda path: shipments[path].unpacked(data) if path in shipments else path)
    try:
        log.touch()
        reason = worker.perform(local)
        return reason, log.read_bytes(), parcels.pack_folders(home, run.folders)
    finally:
        worker.stop()
        log.unlink()
        for name in run.folders:
            shutil.rmtree(home / name, ignore_errors=True)


def _ship(ray: Any, path: str) -> _Shipment:
    files = inputs.files_of(path)
    references = list(map(ray.put, parcels.pack(files)))
    return _Shipment(inputs.digest(path), next(iter(files)), references)


def _share(ray: Any, jobs: int) -> dict[str, int]:
    """What a run takes of the smallest node: its share of the cores, and a GPU if all have one."""
    nodes = [n["Resources"] for n in ray.nodes() if n["Alive"] and n["Resources"].get("CPU")]
    cores = min((int(node["CPU"]) for node in nodes), default=1)
    has_gpus = bool(nodes) and all(node.get("GPU") for node in nodes)
    return {"num_cpus": max(cores // jobs, 1), "num_gpus": int(has_gpus)}


def _perform(ray: Any, address: str, runs: Sequence[Run], home: Path, jobs: int) -> Endings:
    if not runs:
        return
    is_ours = not ray.is_initialized()
    if is_ours:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError) as error:
            raise InputError(f"No Ray cluster answers at {address}: {first_line(error)}") from error
    pending: dict[Any, Run] = {}
    try:
        shipped = {path: _ship(ray, path) for path in {p for run in runs for p in run.paths()}}
        share = _share(ray, jobs)
        task = ray.remote(max_retries=RETRIES, **share)(_on_node)
        for run in runs:
            own = {path: shipped[path] for path in run.paths()}
            made = parcels.pack_folders(home, run.folders)
            pending[task.remote(run, own, made, share["num_cpus"], pcann_tf.__version__)] = run
        while pending:
            (ready,), _ = ray.wait(list(pending))
            run = pending.pop(ready)
            try:
                reason, log, folders = ray.get(ready)
            except ray.exceptions.RayError as error:
                cause = getattr(error, "cause", error)
                reason, log, folders = f"{type(cause).__name__}: {first_line(cause)}", b"", []
            with log_of(run, home).open("ab") as file:
                file.write(log)
            parcels.unpack(folders, home)
            yield run, reason
    finally:
        for reference in pending:
            ray.cancel(reference, force=True)
        if is_ours:
            ray.shutdown()


def performer(address: str) -> Callable[[Sequence[Run], Path, int], Endings]:
    if address == "local":  # which to Ray means starting a cluster that listens on the network
        raise InputError("ray_address names a running cluster. For this machine, use --jobs.")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    return partial(_perform, import_extra("ray", "ray", "--ray_address"), address)
