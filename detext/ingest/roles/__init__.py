"""Gives each column a role, from the flags, its name and a sample of its values."""
