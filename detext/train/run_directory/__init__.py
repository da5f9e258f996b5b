"""What a run keeps in `out_dir`: checkpoints, logs, results and the record of its data."""
