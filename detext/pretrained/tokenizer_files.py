"""Reads a Hugging Face model's tokenizer.

BERT's tokenizer runs in the graph, where we reproduce it exactly. The library runs every other.
"""

import json
import re
from collections import Counter
from typing import Any

from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers

from detext.pretrained.hub import HubModel
from detext.spec.tokenizer import (
    FIRST_TEXT,
    LIBRARY,
    SECOND_TEXT,
    Template,
    TokenizerSpec,
    wordpiece_spec,
)

_SAVE_AGAIN = "Save it again with transformers' AutoTokenizer and save_pretrained."
# transformers' classes that give a model no token types, whatever the template says.
_WITHOUT_TYPES = ("PreTrainedTokenizerFast", "TokenizersBackend", "DistilBert")
# What a tokenizer.json says if it is BERT's.
_BERT: dict[str, dict[str, Any]] = {
    "normalizer": {"type": "BertNormalizer", "clean_text": True},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "model": {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100},
}


def tokenizer_of(model: HubModel, lowers: bool = False) -> tuple[list[str], TokenizerSpec]:
    """Returns the model's tokens, by id, and how text is split into them. With `lowers`, in lower case."""
    settings = model.json("tokenizer_config.json")
    if "Japanese" in (wrapper := str(settings.get("tokenizer_class"))):
        raise model.error(f"its {wrapper} needs a dictionary. Name a model that has a tokenizer.json.")
    if described := model.json("tokenizer.json"):
        tokens, spec = _described(model, described, lowers)
    elif tokens := model.vocabulary("vocab.txt"):
        spec = _wordpiece(model, {}, [], lowers)
    else:
        raise model.error(f"its tokenizer.json is missing. {_SAVE_AGAIN}")
    if beyond := sorted(model.json("added_tokens.json").keys() - set(tokens)):
        raise model.error(f"only its added_tokens.json has tokens such as {beyond[0]!r}. {_SAVE_AGAIN}")
    names = settings.get("model_input_names")
    has_types = "token_type_ids" in names if names else not wrapper.startswith(_WITHOUT_TYPES)
    if not has_types and {spec.options["start"], spec.options["end"]} <= set(tokens):
        spec.options["pair"] = [[token, 0] for token, _ in spec.template(tokens)]
    return tokens, spec


def _described(model: HubModel, described: dict[str, Any], lowers: bool) -> tuple[list[str], TokenizerSpec]:
    """Reads a tokenizer.json."""
    try:
        tokenizer = Tokenizer.from_str(json.dumps(described | {"truncation": None, "padding": None}))
    except Exception as error:  # The library raises no narrower kind.
        raise model.error(f"its tokenizer.json cannot be read ({error}). {_SAVE_AGAIN}") from error
    size = max(tokenizer.get_vocab().values(), default=-1) + 1
    tokens = [tokenizer.id_to_token(index) or "" for index in range(size)]
    single, pair = _template(tokenizer, "a"), _template(tokenizer, "a", "a")
    has_markers = [token < 0 for token, _ in single] == [False, True, False]
    if spec := _in_graph(model, tokenizer, tokens, lowers):
        if has_markers:
            spec.options |= {"start": tokens[single[0][0]], "end": tokens[single[2][0]]}
            spec.options |= {} if pair == spec.template(tokens) else {"pair": pair}
        return tokens, spec
    if not has_markers:
        raise model.error(f"its tokenizer.json does not put a text between two special tokens. {_SAVE_AGAIN}")
    if isinstance(tokenizer.model, models.BPE):
        tokenizer.model.dropout = None  # It would give a text other tokens each time.
    settings, splitter = model.json("tokenizer_config.json"), tokenizer.pre_tokenizer
    if isinstance(splitter, pre_tokenizers.ByteLevel) and "Roberta" in str(settings.get("tokenizer_class")):
        splitter.add_prefix_space = bool(settings.get("add_prefix_space", splitter.add_prefix_space))
    if lowers:
        steps = [step for step in (normalizers.Lowercase(), tokenizer.normalizer) if step is not None]
        tokenizer.normalizer = normalizers.Sequence(steps)
    markers = {"start": tokens[single[0][0]], "end": tokens[single[2][0]], "pair": pair}
    return tokens, TokenizerSpec(LIBRARY, markers | {"json": tokenizer.to_str()})


def _in_graph(model: HubModel, tokenizer: Tokenizer, tokens: list[str], lowers: bool) -> TokenizerSpec | None:
    """Returns the tokenizer as our WordPiece, if that gives exactly its ids."""
    described = json.loads(tokenizer.to_str()) if isinstance(tokenizer.model, models.WordPiece) else {}
    if not all((described.get(part) or {}).items() >= wanted.items() for part, wanted in _BERT.items()):
        return None
    added = list(tokenizer.get_added_tokens_decoder().values())
    spec, spellings = _wordpiece(model, described, added, lowers), Counter(map(str.lower, tokens))
    return (
        spec if all(_is_exact(one, spec, spellings, described["model"]["vocab"]) for one in added) else None
    )


def _template(tokenizer: Tokenizer, first: str, second: str | None = None) -> Template:
    """Returns the layout that the tokenizer gives one text or two."""
    found, template = tokenizer.encode(first, second), []
    for token, side, text in zip(found.ids, found.type_ids, found.sequence_ids, strict=True):
        item = [token if text is None else (FIRST_TEXT, SECOND_TEXT)[text], side]
        if text is None or item not in template:
            template.append(item)
    return template


def _wordpiece(
    model: HubModel, described: dict[str, Any], added: list[AddedToken], lowers: bool
) -> TokenizerSpec:
    """Returns BERT's tokenizer. As in transformers, tokenizer_config.json has the last word."""
    settings, normalizer = model.json("tokenizer_config.json"), described.get("normalizer", {})

    def token(key: str, default: str) -> str:
        value = settings.get(key) or default
        return str(value["content"] if isinstance(value, dict) else value)

    lower_case = settings.get("do_lower_case", normalizer.get("lowercase", True))
    strip_accents = settings.get("strip_accents", normalizer.get("strip_accents"))
    spec = wordpiece_spec(
        lower_case=lower_case | lowers,
        strip_accents=lower_case if strip_accents is None else strip_accents,
        split_chinese=settings.get("tokenize_chinese_chars", normalizer.get("handle_chinese_chars", True)),
        start=token("cls_token", "[CLS]"),
        end=token("sep_token", "[SEP]"),
        unknown=described.get("model", {}).get("unk_token") or token("unk_token", "[UNK]"),
        other_special=[token("pad_token", "[PAD]"), token("mask_token", "[MASK]")],
    )
    for one in added:
        spec.options.setdefault("normalized" if one.normalized else "other_special", []).append(one.content)
    return spec


def _is_exact(
    added: AddedToken, spec: TokenizerSpec, spellings: Counter[str], pieces: dict[str, int]
) -> bool:
    """Whether the graph finds an added token just where the library does.

    It cuts the token out of the text, and then looks it up as a word. So that word must mean no other
    token, and normalising must not make it out of a text that lacks the token.
    """
    content, is_ascii = added.content, added.content.isascii()
    if added.single_word or not re.fullmatch(r"(?!##)\S{1,100}", content):
        return False
    if added.normalized:
        is_lowered = spec.options["lower_case"] and content != content.lower()
        return is_ascii and not (is_lowered and spellings[content.lower()] > 1)
    return content in pieces or (is_ascii and not content.isalnum())
