"""A process that performs runs, so that one that crashes or leaks takes no other with it.

It reads a run a line, as JSON, and answers each with null or the reason for its failure.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import traceback
from pathlib import Path

import pcann_tf
from pcann_tf.errors import InputError, first_line
from pcann_tf.runtime import favour_large_batches
from pcann_tf.studies.runs import Run

# TensorFlow keeps much of what each run allocates.
RUNS_A_PROCESS = 8
THREAD_VARIABLES = ("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS")


def log_of(run: Run, home: Path) -> Path:
    return home / f"{run.key}.log"


class Worker:
    """The parent's end. `threads` limits the process, where it shares the machine."""

    def __init__(self, home: Path, threads: int | None = None) -> None:
        self.home, self.threads, self.performed = home, threads, 0
        self._process: subprocess.Popen[str] | None = None

    def _start(self) -> subprocess.Popen[str]:
        limits = dict.fromkeys(THREAD_VARIABLES, str(self.threads)) if self.threads else {}
        # The same copy of this package, even where it is not installed.
        folders = [str(Path(pcann_tf.__file__).parents[1]), os.environ.get("PYTHONPATH")]
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(self.home)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | limits | {"PYTHONPATH": os.pathsep.join(filter(None, folders))},
            start_new_session=True,  # Ctrl-C is the parent's to handle
        )

    def perform(self, run: Run) -> str | None:
        """Why the run failed, if it did."""
        process = self._process = self._process or self._start()
        assert process.stdin
        assert process.stdout
        print(run.to_json(), file=process.stdin, flush=True)
        answer = process.stdout.readline()
        reason = json.loads(answer) if answer else f"Its process ended with {process.wait()}."
        self.performed += 1
        if reason or self.performed % RUNS_A_PROCESS == 0:
            self.stop()
        return reason

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()


def _listen(runs: queue.Queue[Run]) -> None:
    # From a copy, because libraries may read the standard input as they start.
    with os.fdopen(os.dup(0), encoding="utf-8") as lines:
        for line in lines:
            runs.put(Run(**json.loads(line)))
    os._exit(1)  # the parent is gone, and the next one will need this run's lock


def _attempt(run: Run, home: Path) -> str | None:
    with log_of(run, home).open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    try:
        run.perform(home)
    except Exception as error:  # whatever it is, the other runs must go on
        traceback.print_exc()
        if isinstance(error, InputError):
            return str(error)
        return f"{type(error).__name__}: {first_line(error)}"
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
    return None


def _serve(home: Path) -> None:
    runs: queue.Queue[Run] = queue.Queue()
    threading.Thread(target=_listen, args=[runs], daemon=True).start()
    favour_large_batches()
    with os.fdopen(os.dup(1), "w") as answers:
        while True:
            print(json.dumps(_attempt(runs.get(), home)), file=answers, flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
