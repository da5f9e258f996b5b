"""Writes a trained model for other programs to run, and reads a run's export back."""
