"""What a protocol needs around its learning: checkpoints, an engine, a clock and a voice."""

import sys
import time
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import keras

from pcann_tf import runtime
from pcann_tf.settings import RuleSettings, Settings
from pcann_tf.training import checkpoint
from pcann_tf.training.step import Engine, engine_for


class RunContext:
    """`work` holds the checkpoints; `started` is when the command began, by `time.monotonic`."""

    def __init__(self, work: Path, started: float, quiet: bool) -> None:
        self.work, self.started, self.quiet = work, started, quiet
        self.hardware = runtime.describe_hardware()

    def say(self, text: str) -> None:
        if not self.quiet:
            print(text, file=sys.stderr, flush=True)

    def engine(self, model: keras.Model, images_seen: int, settings: RuleSettings) -> Engine:
        rule = {spec.name: getattr(settings, spec.name) for spec in fields(RuleSettings)}
        return engine_for(model, images_seen, Settings(precision="float32", **rule), self.hardware)

    def resume(self, new_model: Callable[[], keras.Model]) -> checkpoint.RunState:
        state, seconds = checkpoint.load(self.work) or (checkpoint.RunState(new_model()), 0.0)
        self.started -= seconds
        if state.step:
            self.say("Going on from the last checkpoint.")
        return state

    def save(self, state: checkpoint.RunState) -> None:
        checkpoint.save(self.work, state, time.monotonic() - self.started)

    def facts(self) -> dict[str, Any]:
        seconds = round(time.monotonic() - self.started, 1)
        libraries = runtime.library_versions()
        return {"seconds": seconds, "hardware": self.hardware, "libraries": libraries}
