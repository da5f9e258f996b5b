"""Scores lists with a trained model. Only `tensorflow_backend` needs TensorFlow."""
