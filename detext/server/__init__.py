"""The HTTP server of `detext serve`. It starts at `process.py`."""
