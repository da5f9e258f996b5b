"""Tokenizers that run in the graph, so that training and the export split text alike."""
