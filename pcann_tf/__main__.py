import sys

from pcann_tf.cli.main import main

sys.exit(main())
