"""From files to batches: readers, subsets and augmentation."""
