"""Encodes texts and ids as the vectors that the graph "scorer" takes, as `model.deep` does.

In the shapes, a column has n rows, and D is the width of a vector.
"""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from detext.cores import on_all_cores
from detext.data.packed import Packed, splits_of
from detext.features.fields import PAIR, PAIR_SIDES, Fields
from detext.inference.onnx.sessions import Session
from detext.spec.model_spec import ModelSpec, markers
from detext.spec.onnx_folder import ENCODER, IDS
from detext.spec.towers import Group

_PADDED_TOKENS = 4096  # In one run of an encoder that takes several texts.


class Encoding:
    """The graphs "encoder" and "ids" of one model."""

    def __init__(self, spec: ModelSpec, sessions: Mapping[str, Session]) -> None:
        self._sessions, self._markers = sessions, markers(spec.network)
        # A column that is named twice has the filters of its last place.
        self._columns = {name: number for number, name in enumerate(spec.schema.text)}

    def of_group(self, group: Group, columns: Fields) -> dict[str, Packed]:
        """Returns for each row the vectors of a group's fields, and any token vectors of its texts."""
        fields, of_tokens = [], dict[str, Packed]()
        for name, key in zip(group.text, group.token_keys, strict=True):
            vectors, tokens = self._of_texts(columns, name, self._columns[name])
            fields.append(vectors)
            of_tokens |= {key: tokens} if tokens else {}
        fields += [self._of_ids(columns.ids[name]) for name in group.ids]
        vectors = np.hstack(fields).reshape(-1, fields[0].shape[1])
        return {group.key: Packed.even(vectors, group.size), **of_tokens}

    def of_pairs(self, fields: Fields) -> np.ndarray:
        """Returns a cross-encoder's vector for each document, [n, D]."""
        return self._of_texts(fields, PAIR, 0)[0]

    def _of_ids(self, ids: Packed) -> np.ndarray:
        return self._sessions[IDS]({"rows": ids.padded().astype(np.int64), "lengths": ids.lengths})[0]

    def _of_texts(self, fields: Fields, name: str, column: int) -> tuple[np.ndarray, Packed | None]:
        """Returns the vectors [n, D] and, if the model reads them, those of the words, each D + 1 wide."""
        session, ids, sides = self._sessions[ENCODER], fields.tokens[name], fields.tokens.get(PAIR_SIDES)

        def encode(texts: np.ndarray) -> list[np.ndarray]:
            inputs = {
                "token_ids": _padded(ids, texts),
                "lengths": ids.lengths[texts],
                "column": np.array(column),
            }
            return session(inputs | ({"sides": _padded(sides, texts)} if sides else {}))

        batches = list(_batches(ids.lengths, is_alone=session.shapes["token_ids"][0] == 1))
        vectors, *padded = zip(*on_all_cores(encode, batches), strict=True)
        order = np.concatenate(batches)
        places = order.argsort()[fields.places[name]]
        if not padded:
            return np.concatenate(vectors)[places], None
        lengths, texts = ids.lengths[order] - 2 * self._markers, itertools.chain(*padded[0])
        words = [text[self._markers :][:length] for text, length in zip(texts, lengths, strict=True)]
        return np.concatenate(vectors)[places], Packed(np.concatenate(words), splits_of(lengths)).take(places)


def _padded(tokens: Packed, texts: np.ndarray) -> np.ndarray:
    if len(texts) > 1:
        return tokens.take(texts).padded().astype(np.int64)
    return tokens.values[None, tokens.splits[texts[0]] : tokens.splits[texts[0] + 1]].astype(np.int64)


def _batches(lengths: np.ndarray, is_alone: bool) -> Iterator[np.ndarray]:
    """Yields the indices of texts of like length. The longest go first, so that threads end together."""
    left = (-lengths).argsort(kind="stable")
    while len(left):
        count = 1 if is_alone else max(1, _PADDED_TOKENS // lengths[left[0]])
        yield left[:count]
        left = left[count:]
