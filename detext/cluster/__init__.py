"""Distributed training: this process's role, its devices, and how it works with the other tasks."""
