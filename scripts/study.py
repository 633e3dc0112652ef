"""The same as `pcann study`."""

import sys

from pcann_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["study", *sys.argv[1:]]))
