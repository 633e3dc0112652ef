"""The same as `pcann zoo`."""

import sys

from pcann_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["zoo", *sys.argv[1:]]))
