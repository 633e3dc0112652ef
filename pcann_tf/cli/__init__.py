"""The command line: flags in, one library call, result out."""
