"""The speed and memory of training and scoring, as ratios to a peer in the same run."""
