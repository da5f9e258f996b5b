"""A run's `export` folder: a SavedModel that takes raw strings, with DeText 3.x's inputs and outputs.

It holds the featurizer a second time, as a graph. Each export is checked against `features`.
"""
