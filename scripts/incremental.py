"""The same as `pcann incremental`."""

import sys

from pcann_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["incremental", *sys.argv[1:]]))
