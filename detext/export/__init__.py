"""Writes a trained model as a SavedModel, and reads it back."""
