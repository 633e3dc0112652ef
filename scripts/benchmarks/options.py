"""The flags that all parts share."""

from absl import flags

PARTS = ("loading", "streaming", "steps", "rules", "predict", "ingredients", "fraction", "full")
# These time single images or plain calls, so they need oneDNN to be at TensorFlow's default.
PLAIN_PARTS = ("split", "export", "commands")
DATA = flags.DEFINE_string("data", None, "CIFAR-100, as {train,test}/CLASS/*.png.", required=True)
CHOSEN = flags.DEFINE_list("parts", ",".join(PARTS), "What to measure.")
OUT = flags.DEFINE_string("out", None, "A folder in which to keep the models and results.json.")
MODEL = flags.DEFINE_string("model", "cifar100-pcann", "The model to export and to predict with.")
PEERS = {
    name: flags.DEFINE_string(
        name, None, f"For that part: the Python of an environment with {name}."
    )
    for name in ("pcx", "torch")
}
STEPS = flags.DEFINE_integer("steps", 24, "Timed steps of each network.", lower_bound=2)
flags.register_validator(
    "parts",
    lambda parts: set(parts) <= {*PARTS, *PEERS} or set(parts) <= set(PLAIN_PARTS),
    f"choose from {', '.join([*PARTS, *PEERS])}; or from {', '.join(PLAIN_PARTS)}",
)
flags.register_multi_flags_validator(
    ["parts", *PEERS],
    lambda given: all(given[name] for name in PEERS if name in given["parts"]),
    "pcx needs --pcx=PYTHON, and torch --torch=PYTHON",
)
