"""The same as `pcann export`."""

import sys

from pcann_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["export", *sys.argv[1:]]))
