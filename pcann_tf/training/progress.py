"""What a run shows while it trains: a progress bar, and TensorBoard logs on request."""

import math
import time
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

import tensorflow as tf
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from pcann_tf.history import Epoch
from pcann_tf.training.trainer import Trainer

LINES_IN_A_LOG = 20
TICKS = 10_000


class ProgressDisplay:
    """A bar on a terminal, and a few plain lines anywhere else; both go to stderr."""

    def __init__(self, trainer: Trainer, step: int, quiet: bool) -> None:
        self.trainer = trainer
        self.console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)
        self.has_bar = self.console.is_terminal or self.console.is_jupyter
        self.bar = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=self.console,
            disable=not self.has_bar,
            refresh_per_second=2,
            speed_estimate_period=300,
        )
        self.started, self.done_at_start = time.monotonic(), self._done(step)
        self.task = self.bar.add_task(
            "starting", total=TICKS, completed=round(TICKS * self.done_at_start)
        )

    def __enter__(self) -> ProgressDisplay:
        self.bar.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self.bar.live.stop()

    def _done(self, step: int) -> float:
        """The share of the run's work before `step`; smaller images are less work."""
        plan = self.trainer.plan
        done = sum(p.scale**2 * len(range(s.start, min(s.stop, step))) for p, s in plan)
        return done / sum(p.scale**2 * len(s) for p, s in plan)

    def say(self, text: str) -> None:
        self.console.print(text, soft_wrap=True)

    def update(self, step: int, record: Epoch | None) -> None:
        done, epochs = self._done(step), self.trainer.recipe.epochs
        self.bar.update(self.task, completed=TICKS * done)
        if record is None:
            return
        number = min(int(record.epoch), epochs)
        text = f"epoch {number}/{epochs}  loss {record.loss:.3f}  train {record.accuracy:.1%}"
        if record.validation_accuracy is not None:
            text += f"  validation {record.validation_accuracy:.1%}"
        self.bar.update(self.task, description=text)
        if not self.has_bar and (epochs - number) % math.ceil(epochs / LINES_IN_A_LOG) == 0:
            left = (time.monotonic() - self.started) * (1 - done) / (done - self.done_at_start)
            self.say(f"{text}  {timedelta(seconds=round(left))} left")


class TensorBoardLog:
    def __init__(self, folder: Path) -> None:
        self.writer = tf.summary.create_file_writer(str(folder))

    def write(self, step: int, record: Epoch) -> None:
        # The protocol buffer itself, because `tf.summary.scalar` needs TensorBoard installed.
        summary = tf.compat.v1.Summary()
        for tag, value in asdict(record).items():
            if value is not None:
                summary.value.add(tag=tag, simple_value=value)
        with self.writer.as_default():
            tf.summary.experimental.write_raw_pb(summary.SerializeToString(), step)
        self.writer.flush()
