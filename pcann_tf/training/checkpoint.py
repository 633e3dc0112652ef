"""A run's state, and its copy on disk from which the same command goes on."""

import json
import shutil
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

import pcann_tf.layers  # noqa: F401 - registers the grouped layers, for loading
from pcann_tf.errors import InputError, first_line
from pcann_tf.files import flush_to_disk, scratch_folder, to_json, versions
from pcann_tf.history import Epoch, History

FORMAT_VERSION = 1


@dataclass
class RunState:
    model: keras.Model
    step: int = 0
    history: History = field(default_factory=History)
    # The live optimizer's variables or, just after loading, their values.
    optimizer_values: list[Any] = field(default_factory=list)
    # Loss and accuracy of each step of this epoch so far.
    scores: list[tuple[float, float]] = field(default_factory=list)
    # Whatever else a protocol must remember, such as its best weights.
    kept: dict[str, np.ndarray] = field(default_factory=dict)


def save(folder: Path, state: RunState, seconds: float) -> None:
    """Write `folder/STEP`, and only then remove the checkpoints before it."""
    older = versions(folder)
    with scratch_folder(folder) as scratch:
        state.model.save(scratch / "model.keras")
        np.savez(scratch / "optimizer.npz", *map(np.asarray, state.optimizer_values))
        np.savez(scratch / "kernels.npz", allow_pickle=False, **state.history.kernels)
        np.savez(scratch / "kept.npz", allow_pickle=False, **state.kept)
        history = asdict(replace(state.history, kernels={}))
        facts = {
            "format_version": FORMAT_VERSION,
            "seconds": seconds,
            "history": history,
            "scores": state.scores,
        }
        (scratch / "state.json").write_bytes(to_json(facts))
        flush_to_disk(scratch)
        scratch.rename(folder / str(state.step))
    for step in older:
        shutil.rmtree(folder / str(step))


def _read(latest: Path) -> tuple[RunState, float]:
    facts = json.loads((latest / "state.json").read_bytes())
    if facts["format_version"] > FORMAT_VERSION:
        raise InputError(f"A newer release wrote the checkpoint {latest}. Upgrade pcann_tf.")
    with np.load(latest / "optimizer.npz") as values, np.load(latest / "kernels.npz") as kernels:
        epochs = [Epoch(**record) for record in facts["history"]["epochs"]]
        history = History(**facts["history"] | {"epochs": epochs, "kernels": dict(kernels)})
        model, step = keras.models.load_model(latest / "model.keras"), int(latest.name)
        state = RunState(model, step, history, list(values.values()), facts.get("scores", []))
    if (latest / "kept.npz").exists():
        with np.load(latest / "kept.npz") as kept:
            state.kept = dict(kept)
    return state, facts["seconds"]


def load(folder: Path) -> tuple[RunState, float] | None:
    """The latest checkpoint and the seconds that it took, if there is one."""
    if not versions(folder):
        return None
    latest = folder / str(versions(folder)[-1])
    try:
        return _read(latest)
    except InputError:
        raise
    except Exception as error:  # each of its files has errors of its own
        raise InputError(
            f"The checkpoint {latest} is damaged: {first_line(error)}\n"
            f"Delete {folder} to start afresh."
        ) from error
