"""One file for each family of pretrained models that can be loaded."""
