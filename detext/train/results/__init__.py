"""What follows training: the calibration, the export, the metrics and the report."""
