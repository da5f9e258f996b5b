"""A model's weights as plain arrays, under the names that checkpoints and exports store."""

import numpy as np

Weights = dict[str, np.ndarray]

# The names of the weights that files can supply. ENCODER is the prefix of all the text encoder's weights.
WORD_TABLE, ID_TABLE, ENCODER = "deep/encoder/words", "deep/ids", "deep/encoder/"
