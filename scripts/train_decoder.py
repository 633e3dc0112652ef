"""Train the texture test's AdaIN decoder. `pcann publish --model=OUT` then adds it to a zoo."""

import sys

from absl import app, flags, logging

from pcann_tf.errors import InputError
from pcann_tf.runtime import start_tensorflow
from pcann_tf.style import encoder

DATA = flags.DEFINE_string("data", None, "Photographs, as for pcann train.", required=True)
OUT = flags.DEFINE_string("out", None, "A new folder.", required=True)
STEPS = flags.DEFINE_integer("steps", 2500, "Training steps.", lower_bound=1)
SEED = flags.DEFINE_integer("seed", 0, "Seeds the weights, images and styles.", lower_bound=0)
ENCODER = flags.DEFINE_string("encoder", encoder.NAME, "A name on Hugging Face, or a folder.")


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)
    start_tensorflow()
    from pcann_tf.style.decoder import train_decoder

    options = {"steps": STEPS.value, "seed": SEED.value, "encoder_source": ENCODER.value}
    try:
        card = train_decoder(DATA.value, OUT.value, **options)
    except InputError as error:
        sys.exit(f"error: {error}")
    print(f"Wrote {OUT.value}. It rebuilds test images at {card.metrics['psnr']:.1f} dB PSNR.")


if __name__ == "__main__":
    app.run(main)
