"""Makes whole lists of a stream of rows: it groups them, and mines negatives where there are none."""
