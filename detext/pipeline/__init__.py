"""From a data set to the network's packed batches."""
