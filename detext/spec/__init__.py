"""What a model is, apart from its weights, and how that is stored. Nothing here needs TensorFlow."""
