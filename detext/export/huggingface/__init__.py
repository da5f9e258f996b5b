"""Writes a fine-tuned text model as a folder that sentence-transformers loads."""
