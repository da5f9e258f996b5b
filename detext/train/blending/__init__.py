"""Fits a linear model and boosted trees on the signals and numbers, and blends them with the network."""
