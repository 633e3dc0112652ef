"""Reading, measuring and rebuilding a Keras model's graph, through Keras's public interface."""
