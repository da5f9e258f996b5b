"""The ordinary documents that an explanation compares with, and that an export's check starts from.

They are drawn from the model's own statistics. So it need not store anyone's text, and any model has them.
"""

from statistics import NormalDist

import numpy as np

from detext.spec.dense_scale import RankScale
from detext.spec.model_spec import ModelSpec

REFERENCES = 8
_LONGEST_TEXT, _QUERY_WORDS = 256, 3


def reference_numbers(spec: ModelSpec) -> np.ndarray:
    """Returns [REFERENCES, features]: evenly spaced quantiles of each feature, in an order of its own."""
    scale, rng = spec.dense_scale, np.random.default_rng(0)
    if scale is None:
        return np.zeros((REFERENCES, 0))
    levels = np.array([NormalDist().inv_cdf((index + 0.5) / REFERENCES) for index in range(REFERENCES)])
    if isinstance(scale, RankScale):  # A knot is a value of the data, so a flag stays 0 or 1.
        pairs = zip(scale.knots, scale.levels, strict=True)
        features = [np.array(knots)[np.abs(levels[:, None] - own).argmin(1)] for knots, own in pairs]
    else:
        lines = (
            mean + deviation * levels for mean, deviation in zip(scale.means, scale.deviations, strict=True)
        )
        features = [knee * np.sinh(x) if knee else x for knee, x in zip(scale.knees, lines, strict=True)]
    return np.stack([rng.permutation(values) for values in features], 1)


def reference_strings(spec: ModelSpec, column: str) -> list[bytes]:
    """Returns a text or id column's value in each reference. Where nothing is known of it, that is empty."""
    known, schema, rng = spec.vocabularies, spec.schema, np.random.default_rng(list(column.encode()))
    if categories := known.categories.get(column):
        return [one.replace("\u00a0", " ").encode() for one in np.resize(categories, REFERENCES)]
    words = known.corpus.by_column.get(column) or known.corpus.frequencies
    length = min(round(known.corpus.mean_lengths.get(column, _QUERY_WORDS)), _LONGEST_TEXT)
    if column not in schema.text or not (words and length):
        return [b""] * REFERENCES
    counts = np.array(list(words.values()))
    drawn, spelled = rng.choice(len(words), (REFERENCES, length), p=counts / counts.sum()), list(words)
    return [" ".join(spelled[index] for index in text).encode() for text in drawn]
