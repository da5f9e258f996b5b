"""Turns the user's files into checked `Lists`. Nothing here needs TensorFlow."""
