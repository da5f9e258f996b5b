"""A training run: its preparation, plan, step, loop, checkpoints, evaluator and actions."""
