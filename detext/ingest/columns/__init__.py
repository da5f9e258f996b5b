"""Finds the role of every column from its values, for --all_columns and for a joined catalogue."""
