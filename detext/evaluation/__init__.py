"""Measures a trained model, or a TREC run, on labelled data. Nothing here needs TensorFlow."""
