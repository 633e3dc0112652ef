"""The same as `pcann explain`."""

import sys

from pcann_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["explain", *sys.argv[1:]]))
