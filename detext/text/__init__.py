"""Text processing in plain Python, outside the TensorFlow graph."""
