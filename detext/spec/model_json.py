"""The stored form of a model spec: model.json, in a run's checkpoints and in its export.

Each field is written and read by name. The keys are the format, so they stay when the code is renamed.
"""

import base64
import json
from typing import Any

import numpy as np

from detext.errors import DetextError
from detext.migrations import stamped, upgrade
from detext.spec.calibration import Calibration, Curve
from detext.spec.dense_scale import DenseScale, RankScale, StandardScale
from detext.spec.history import History
from detext.spec.learned import Learned
from detext.spec.model_spec import ModelSpec
from detext.spec.profile import Profile
from detext.spec.stored_flags import decode_flags, encode_flags
from detext.spec.tokenizer import LIBRARY, WORDPIECE, TokenizerSpec
from detext.spec.transformer import Stage, TransformerSpec
from detext.spec.vocabularies import Corpus, Vocabularies

Json = dict[str, Any]
_HISTORY_TYPES = {"keys": "<i8", "listed": "<i4", "relevant": "<i4"}
# The keys of a transformer and of each of its stages. So far, the classes' fields have the same names.
_TRANSFORMER_KEYS = """
    family tokens width layers heads inner_width positions sides activation epsilon hidden_dropout
    attention_dropout padding_id has_relative_bias rotary_bases windows norms_first is_gated
    has_attention_bias has_inner_bias has_norm_bias pooling unpooled has_ranking_head
    similarity query_length document_length keeps_end source_config
"""
_STAGE_KEYS = "name kind width activation has_bias epsilon"
_PROFILE_KEYS = "lists missing zeros sizes unknown"


def encode(spec: ModelSpec) -> bytes:
    """Returns the content of model.json."""
    stored = {
        "args": encode_flags(spec.args),
        "class_names": spec.class_names,
        "vocabularies": _encode_vocabularies(spec.vocabularies),
        "dense_scale": spec.dense_scale and _encode_scale(spec.dense_scale),
        "bert": spec.transformer and _encode_transformer(spec.transformer),
        "positions": spec.positions,
        "propensities": spec.propensities,
        "precise": spec.precise,
        "filled": spec.filled,
        "joined": spec.joined,
        "feature_version": spec.feature_version,
        "history": spec.history and _encode_history(spec.history),
        "calibration": spec.calibration and _encode_calibration(spec.calibration),
        "profile": spec.profile and _picked(spec.profile._asdict(), _PROFILE_KEYS),
        "learned": spec.learned and _encode_learned(spec.learned),
        "outcomes": spec.outcomes,
        "grades": spec.grades,
        "trains_briefly": spec.trains_briefly,
    }
    return json.dumps(stamped(stored)).encode()


def decode(content: bytes, origin: str) -> ModelSpec:
    """Reads the content of model.json, of any released format. `origin` names the file in errors."""
    try:
        stored = upgrade("model", json.loads(content), origin)
        return ModelSpec(
            args=decode_flags(stored["args"]),
            class_names=stored["class_names"],
            vocabularies=_decode_vocabularies(stored["vocabularies"]),
            dense_scale=stored["dense_scale"] and _decode_scale(stored["dense_scale"]),
            transformer=stored["bert"] and _decode_transformer(stored["bert"]),
            positions=stored["positions"],
            propensities=stored["propensities"],
            precise=stored["precise"],
            filled=stored["filled"],
            joined=stored["joined"],
            feature_version=stored["feature_version"],
            history=stored["history"] and _decode_history(stored["history"]),
            calibration=stored["calibration"] and _decode_calibration(stored["calibration"]),
            profile=stored["profile"] and Profile(**_picked(stored["profile"], _PROFILE_KEYS)),
            learned=stored["learned"] and _decode_learned(stored["learned"]),
            outcomes=stored["outcomes"],
            grades=list(map(float, stored["grades"])),
            trains_briefly=stored["trains_briefly"],
        )
    except (ValueError, KeyError, TypeError) as error:
        raise DetextError(f"{origin} is damaged ({error!r}). Copy it again, or train anew.") from error


def _encode_vocabularies(vocabularies: Vocabularies) -> Json:
    tokenizer = vocabularies.tokenizer
    return {
        "tokens": vocabularies.tokens,
        # A tokenizer's options are stored under its name. Format 1 always has the key "wordpiece".
        "wordpiece": None,
        **({tokenizer.name: tokenizer.options} if tokenizer else {}),
        "ids": vocabularies.ids,
        "corpus": _encode_corpus(vocabularies.corpus),
        "trigrams": vocabularies.trigrams and _encode_corpus(vocabularies.trigrams),
        "categories": vocabularies.categories,
    }


def _decode_vocabularies(stored: Json) -> Vocabularies:
    return Vocabularies(
        tokens=stored["tokens"],
        tokenizer=_decode_tokenizer(stored),
        ids=stored["ids"],
        corpus=_decode_corpus(stored["corpus"]),
        trigrams=stored["trigrams"] and _decode_corpus(stored["trigrams"]),
        categories=stored["categories"],
    )


def _encode_corpus(corpus: Corpus) -> Json:
    return {
        "documents": corpus.documents,
        "frequencies": corpus.frequencies,
        "mean_lengths": corpus.mean_lengths,
        "by_column": corpus.by_column,
    }


def _decode_corpus(stored: Json) -> Corpus:
    return Corpus(
        documents=stored["documents"],
        frequencies=stored["frequencies"],
        mean_lengths=stored["mean_lengths"],
        by_column=stored["by_column"],
    )


def _decode_tokenizer(vocabularies: Json) -> TokenizerSpec | None:
    for name, options in vocabularies.items():
        if options and name not in ("tokens", "ids", "corpus", "trigrams", "categories"):
            if name not in (WORDPIECE, LIBRARY):
                raise KeyError(name)  # Taking its tokens for whole words would give wrong scores.
            return TokenizerSpec(name, options)
    return None


def _encode_history(history: History) -> Json:
    arrays = {key: getattr(history, key).astype(dtype) for key, dtype in _HISTORY_TYPES.items()}
    return {key: base64.b64encode(values.tobytes()).decode() for key, values in arrays.items()}


def _decode_history(stored: Json) -> History:
    arrays = {
        key: np.frombuffer(base64.b64decode(stored[key]), dtype) for key, dtype in _HISTORY_TYPES.items()
    }
    if len(set(map(len, arrays.values()))) > 1:
        raise ValueError("history")
    return History(**arrays)


def _encode_learned(learned: Learned) -> Json:
    queries = base64.b64encode(learned.queries.astype("<u4").tobytes()).decode()
    return {"queries": queries, "until": learned.until}


def _decode_learned(stored: Json) -> Learned:
    return Learned(np.frombuffer(base64.b64decode(stored["queries"]), "<u4"), stored["until"])


def _encode_calibration(calibration: Calibration) -> list[Json]:
    curves = [(None, calibration.common), *calibration.by_task.items()]
    return [{"task": task, "scores": one.scores, "logits": one.logits} for task, one in curves]


def _decode_calibration(stored: list[Json]) -> Calibration:
    curves = {one["task"]: Curve(one["scores"], one["logits"]) for one in stored}
    return Calibration(curves.pop(None), curves)


def _encode_scale(scale: DenseScale) -> Json:
    if isinstance(scale, RankScale):
        return {
            "kind": "ranks",
            "knots": scale.knots,
            "levels": scale.levels,
            "spreads": scale.spreads,
            "outlying": scale.outlying,
            "often_missing": scale.often_missing,
        }
    return {
        "kind": "standard",
        "knees": scale.knees,
        "means": scale.means,
        "deviations": scale.deviations,
        "often_missing": scale.often_missing,
    }


def _decode_scale(stored: Json) -> DenseScale:
    if stored["kind"] == "ranks":
        return RankScale(
            knots=stored["knots"],
            levels=stored["levels"],
            spreads=stored["spreads"],
            outlying=stored["outlying"],
            often_missing=stored["often_missing"],
        )
    return StandardScale(
        knees=stored["knees"],
        means=stored["means"],
        deviations=stored["deviations"],
        often_missing=stored["often_missing"],
    )


def _encode_transformer(shape: TransformerSpec) -> Json:
    stages = [_picked(vars(stage), _STAGE_KEYS) for stage in shape.stages]
    return _picked(vars(shape), _TRANSFORMER_KEYS) | {"stages": stages}


def _decode_transformer(stored: Json) -> TransformerSpec:
    stages = [Stage(**_picked(stage, _STAGE_KEYS)) for stage in stored["stages"]]
    return TransformerSpec(**_picked(stored, _TRANSFORMER_KEYS), stages=stages)


def _picked(values: Json, keys: str) -> Json:
    return {key: values[key] for key in keys.split()}
