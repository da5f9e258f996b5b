"""What a flag such as --train_file names, as one stream of rows."""
