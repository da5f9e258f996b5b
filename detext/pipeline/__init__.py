"""The tf.data input pipeline: from TFRecord shards to packed, tokenized batches."""
