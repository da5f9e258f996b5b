"""The serving benchmark: each module measures one key of its results."""
