"""The same as `pcann fewshot`."""

import sys

from pcann_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["fewshot", *sys.argv[1:]]))
