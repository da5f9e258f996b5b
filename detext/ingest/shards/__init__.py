"""Stores checked records as TFRecord shards, which are all that the input pipeline reads."""
