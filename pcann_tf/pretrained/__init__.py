"""Starting a run from a network that has been trained already."""
