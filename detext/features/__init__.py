"""The featurizer of `pipeline` again, in NumPy, for a model that is served without TensorFlow.

A signal's last bit can decide which way a tree sends a document. So signals are computed in float32, and
summed in the graph's order.
"""
