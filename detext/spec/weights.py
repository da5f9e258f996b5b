"""A model's weights as plain arrays, under the names that checkpoints and exports store."""

import numpy as np

Weights = dict[str, np.ndarray]

# The weights that files can supply. The last is the prefix of all the text encoder's names.
WORD_TABLE, ID_TABLE, ENCODER = "deep/encoder/words", "deep/ids", "deep/encoder/"
