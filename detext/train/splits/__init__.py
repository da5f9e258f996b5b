"""Cuts the training data into parts: a dev set that is held out, or folds."""
