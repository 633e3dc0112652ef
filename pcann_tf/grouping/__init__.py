"""Which classes and features belong together, and the models that follow from that."""
