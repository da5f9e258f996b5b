"""The `detext` command line: its commands, their flags and --help."""
