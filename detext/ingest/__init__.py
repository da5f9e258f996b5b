"""Turns the user's files into checked records in TFRecord shards. Nothing here needs TensorFlow."""
