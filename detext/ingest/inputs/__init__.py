"""Reads the files or the table that a flag such as --train_file names, as one stream of rows."""
