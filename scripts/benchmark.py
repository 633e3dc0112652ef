"""Time pcann_tf against plain float32 Keras WRN-16-8, side by side. Run it on a quiet machine.

python scripts/benchmark.py --data=CIFAR100_FOLDER [--parts=steps,full,...] [-- TRAIN_FLAGS]
"""

import json
import os
import tempfile
from pathlib import Path

from absl import app

from benchmarks.commands import time_commands, time_predicting
from benchmarks.ingredients import score_ingredients
from benchmarks.options import CHOSEN, DATA, OUT, PLAIN_PARTS
from benchmarks.peers import PCX_NETWORKS, time_against_pcx, time_against_torch
from benchmarks.serving import time_exports, time_split
from benchmarks.steps import time_rules, time_steps
from benchmarks.timing import Results
from benchmarks.training import time_loading, time_streaming, time_training
from pcann_tf import runtime
from pcann_tf.data.loading import load
from pcann_tf.settings import Settings


def measure(folder: Path, train_flags: list[str]) -> Results:
    results: Results = {}
    # The commands go first: a child's peak memory starts at its parent's.
    if "streaming" in CHOSEN.value:
        results["streaming"] = time_streaming(folder)
    for part, options in {"fraction": ["--fraction=0.1"], "full": []}.items():
        if part in CHOSEN.value:
            results[part] = time_training(folder / part, *options, *train_flags)

    if not set(CHOSEN.value) <= set(PLAIN_PARTS):
        runtime.favour_large_batches()
    runtime.start_tensorflow()
    dataset = load(Settings(data=DATA.value))
    if "commands" in CHOSEN.value:
        results["commands"] = time_commands(folder)
    if "predict" in CHOSEN.value:
        results["predict"] = time_predicting(dataset, folder)
    if "ingredients" in CHOSEN.value:
        results["ingredients"] = score_ingredients(folder)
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
