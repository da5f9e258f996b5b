"""The one join: a catalogue or a file of queries is read once, and keys become the numbers of its rows."""
