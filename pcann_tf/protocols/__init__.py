"""Incremental and few-shot learning, on the same training step as `pcann train`."""
