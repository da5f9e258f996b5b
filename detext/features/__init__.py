"""Text analysis, statistics and signals, in NumPy and numba. `featurizer.Featurizer` is the way in.

A signal's last bit can decide which way a tree sends a document. So signals are computed in float32, and
summed in the order of the SavedModel's graph.
"""
