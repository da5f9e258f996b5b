"""From the user's files to checked records in TFRecord shards. Nothing here needs TensorFlow."""
