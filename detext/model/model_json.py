"""The stored form of a model spec: model.json, in a run's checkpoints and in its export.

Each field is written and read by name. The keys are the format, so they stay when the code is renamed.
"""

import json
from typing import Any

from detext.data.dense_scale import DenseScale
from detext.data.featurizer import Vocabularies
from detext.data.lexical import Corpus
from detext.data.wordpiece import WordPieceOptions
from detext.errors import DetextError
from detext.migrations import stamped, upgrade
from detext.model.bert import BertShape
from detext.model.blueprint import Blueprint
from detext.model.stored_flags import decode_flags, encode_flags

Json = dict[str, Any]


def encode(blueprint: Blueprint) -> bytes:
    """Returns the content of model.json."""
    stored = {
        "args": encode_flags(blueprint.args),
        "class_names": blueprint.class_names,
        "vocabularies": _encode_vocabularies(blueprint.vocabularies),
        "dense_scale": blueprint.dense_scale and _encode_scale(blueprint.dense_scale),
        "bert": blueprint.bert and _encode_transformer(blueprint.bert),
        "positions": blueprint.positions,
        "propensities": blueprint.propensities,
    }
    return json.dumps(stamped(stored)).encode()


def decode(content: bytes, origin: str) -> Blueprint:
    """Reads the content of model.json, of any released format. `origin` names the file in errors."""
    try:
        stored = upgrade("model", json.loads(content), origin)
        return Blueprint(
            args=decode_flags(stored["args"]),
            class_names=stored["class_names"],
            vocabularies=_decode_vocabularies(stored["vocabularies"]),
            dense_scale=stored["dense_scale"] and _decode_scale(stored["dense_scale"]),
            bert=stored["bert"] and _decode_transformer(stored["bert"]),
            positions=stored["positions"],
            propensities=stored["propensities"],
        )
    except (ValueError, KeyError, TypeError) as error:
        raise DetextError(f"{origin} is damaged ({error!r}). Copy it again, or train anew.") from error


def _encode_vocabularies(vocabularies: Vocabularies) -> Json:
    corpus, pieces = vocabularies.corpus, vocabularies.wordpiece
    return {
        "tokens": vocabularies.tokens,
        "wordpiece": pieces
        and {
            "lower_case": pieces.lower_case,
            "strip_accents": pieces.strip_accents,
            "split_chinese": pieces.split_chinese,
            "start": pieces.start,
            "end": pieces.end,
            "unknown": pieces.unknown,
            "other_special": pieces.other_special,
        },
        "ids": vocabularies.ids,
        "corpus": {
            "documents": corpus.documents,
            "frequencies": corpus.frequencies,
            "mean_lengths": corpus.mean_lengths,
        },
    }


def _decode_vocabularies(stored: Json) -> Vocabularies:
    corpus, pieces = stored["corpus"], stored["wordpiece"]
    return Vocabularies(
        tokens=stored["tokens"],
        wordpiece=pieces
        and WordPieceOptions(
            pieces["lower_case"],
            pieces["strip_accents"],
            pieces["split_chinese"],
            pieces["start"],
            pieces["end"],
            pieces["unknown"],
            pieces["other_special"],
        ),
        ids=stored["ids"],
        corpus=Corpus(
            documents=corpus["documents"],
            frequencies=corpus["frequencies"],
            mean_lengths=corpus["mean_lengths"],
        ),
    )


def _encode_scale(scale: DenseScale) -> Json:
    return {
        "knees": scale.knees,
        "means": scale.means,
        "deviations": scale.deviations,
        "often_missing": scale.often_missing,
    }


def _decode_scale(stored: Json) -> DenseScale:
    return DenseScale(
        knees=stored["knees"],
        means=stored["means"],
        deviations=stored["deviations"],
        often_missing=stored["often_missing"],
    )


def _encode_transformer(shape: BertShape) -> Json:
    return {
        "tokens": shape.tokens,
        "width": shape.width,
        "layers": shape.layers,
        "heads": shape.heads,
        "inner_width": shape.inner_width,
        "positions": shape.positions,
        "sides": shape.sides,
        "activation": shape.activation,
        "epsilon": shape.epsilon,
        "hidden_dropout": shape.hidden_dropout,
        "attention_dropout": shape.attention_dropout,
        "pooling": shape.pooling,
        "has_ranking_head": shape.has_ranking_head,
    }


def _decode_transformer(stored: Json) -> BertShape:
    return BertShape(
        tokens=stored["tokens"],
        width=stored["width"],
        layers=stored["layers"],
        heads=stored["heads"],
        inner_width=stored["inner_width"],
        positions=stored["positions"],
        sides=stored["sides"],
        activation=stored["activation"],
        epsilon=stored["epsilon"],
        hidden_dropout=stored["hidden_dropout"],
        attention_dropout=stored["attention_dropout"],
        pooling=stored["pooling"],
        has_ranking_head=stored["has_ranking_head"],
    )
