"""Asks TensorFlow's string ops what they make of each character.

`python -m detext.export.onnx.characters` writes the package's copy anew, for a new TensorFlow.
"""

import functools
import gzip
import json

import numpy as np
import tensorflow as tf
import tensorflow_text

from detext.spec.characters import PACKAGED_FILE, Characters, Ranges

# The other planes are empty or for private use.
_CODES = np.r_[0:0xD800, 0xE000:0x40000, 0xE0000:0xE1000]


@functools.cache
def graph_characters() -> Characters:
    texts = tf.strings.unicode_encode(_CODES[:, None].astype(np.int32), "UTF-8")

    def ranges(pattern: str) -> Ranges:
        codes = _CODES[tf.strings.regex_full_match(texts, pattern).numpy()]
        return [
            [int(run[0]), int(run[-1])] for run in np.split(codes, np.flatnonzero(np.diff(codes) > 1) + 1)
        ]

    folded = tensorflow_text.case_fold_utf8(texts)
    is_changed = (folded != texts).numpy()
    return Characters(
        punctuation=ranges(r"\pP"),
        symbols=ranges(r"\pS"),
        marks=ranges(r"\pM"),
        formats=ranges(r"\p{Cf}"),
        han_and_kana=ranges(r"[\p{Han}\p{Hiragana}\p{Katakana}]"),
        folds=dict(
            zip(_CODES[is_changed].tolist(), map(bytes.decode, folded[is_changed].numpy()), strict=True)
        ),
    )


if __name__ == "__main__":
    PACKAGED_FILE.write_bytes(gzip.compress(json.dumps(graph_characters().stored()).encode(), mtime=0))
