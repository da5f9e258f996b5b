"""Resolves a run's flags against its data, and builds the model that training starts from."""
