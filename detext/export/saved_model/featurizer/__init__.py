"""`features` once more, in TensorFlow's ops, so that a SavedModel needs no Python.

Tracing and saving take time for each op. So columns, and kinds of terms, go through each op together.
"""
