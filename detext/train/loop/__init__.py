"""The training loop: batches, the step and its optimizer, evaluation and model selection."""
