"""The featurizer of `pipeline` again, in NumPy, for a model that is served without TensorFlow.

A tree may split between two numbers that differ in their last bit. So signals are computed in float32, and
summed in the graph's order.
"""
