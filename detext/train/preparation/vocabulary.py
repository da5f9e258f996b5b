"""Chooses a new model's tokens and ids, and the embeddings that files give them."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from detext import storage
from detext.args.groups import VocabularyArgs
from detext.console import log
from detext.errors import DetextError
from detext.features.statistics import FEWEST_TEXTS, Counts
from detext.features.term_counts import commonest
from detext.ingest import side_files
from detext.pretrained import loading
from detext.pretrained.hub import HubModel, is_model_name
from detext.pretrained.tokenizer_files import tokenizer_of
from detext.spec.tokenizer import TokenizerSpec, wordpiece_spec
from detext.spec.transformer import TransformerSpec


class Vocabulary(NamedTuple):
    """The tokens of one embedding table, with their initial embeddings and tokenizer if there are any."""

    tokens: list[str]
    rows: np.ndarray | None = None  # Initial embeddings [tokens, width]; NaN where the file had none.
    tokenizer: TokenizerSpec | None = None  # None where the tokens are whole words.


def for_bert(args: VocabularyArgs, bert: TransformerSpec, model: loading.Pretrained | None) -> Vocabulary:
    """Returns BERT's vocabulary: the pretrained model's, or else the one in --vocab_file."""
    tokens, tokenizer = tokenizer_of(model.files, model.settings.lowers) if model else _given_pieces(args)
    origin = model.files.origin if model else args.vocab_file
    if missing := {*map(tokenizer.options.get, ("start", "end", "unknown"))} - {*tokens, None}:
        raise DetextError(f"{origin}: the vocabulary lacks {', '.join(sorted(map(str, missing)))}. Add them.")
    if len(tokens) > bert.tokens:
        raise DetextError(
            f"{origin}: it has {len(tokens)} tokens, and vocab_size in the config is {bert.tokens}."
        )
    return Vocabulary(tokens, tokenizer=tokenizer)


def for_words(args: VocabularyArgs, counts: Callable[[], Counts]) -> Vocabulary:
    """Returns the vocabulary of a CNN or LSTM, from --vocab_file, --we_file or the training data."""
    if not args.we_file or not _names_model(args.we_file):
        return _vocabulary(args, "", [args.CLS, args.SEP], lambda: counts().tokens())
    if args.vocab_file:
        raise DetextError(f"--we_file {args.we_file} brings its own vocabulary. Remove --vocab_file.")
    model = HubModel(args.we_file, "we_file")
    tokens, tokenizer = tokenizer_of(model)
    return Vocabulary(tokens, loading.word_embeddings(model)[: len(tokens)], tokenizer)


def for_ids(args: VocabularyArgs, counts: Callable[[], Counts]) -> Vocabulary:
    """Returns the vocabulary of the id features, from their files or the training data."""
    return _vocabulary(args, "_for_id_ftr", [args.UNK_FOR_ID_FTR], lambda: counts().ids)


def _given_pieces(args: VocabularyArgs) -> tuple[list[str], TokenizerSpec]:
    """Reads --vocab_file as WordPieces. If no token has a capital letter, the tokenizer lowers the text."""
    tokens = side_files.read_vocabulary(args.vocab_file)
    special = (args.CLS, args.SEP, args.UNK)
    words = [token for token in tokens if not token.startswith("[") and token not in special]
    is_uncased = all(word == word.lower() for word in words)
    return tokens, wordpiece_spec(is_uncased, is_uncased, start=args.CLS, end=args.SEP, unknown=args.UNK)


def _names_model(we_file: str) -> bool:
    """Whether --we_file names a Hugging Face model or its folder, and not a file of embeddings."""
    if storage.exists(we_file):
        return not storage.is_file(we_file)
    is_file_name = we_file.endswith((".pkl", ".pickle", ".npy", ".txt", ".vec", ".gz", ".bin"))
    return is_model_name(we_file) and not is_file_name


def _vocabulary(
    args: VocabularyArgs, suffix: str, special: list[str], counts: Callable[[], Counter[str]]
) -> Vocabulary:
    """Reads or builds a vocabulary. The flags' `suffix` is "" for words, and "_for_id_ftr" for ids."""
    vocab_file, we_file = getattr(args, "vocab_file" + suffix), getattr(args, "we_file" + suffix)
    if vocab_file:
        tokens = side_files.read_vocabulary(vocab_file)
    else:
        tokens = list(commonest(counts(), args.max_vocab_size, FEWEST_TEXTS))
    rows = None
    if we_file and side_files.holds_array(we_file):
        rows = side_files.read_matrix(we_file)
        if not vocab_file or len(rows) != len(tokens):
            raise DetextError(
                f"{we_file} has {len(rows)} rows. Give a --vocab_file{suffix} of as many lines."
            )
    elif we_file and vocab_file:
        rows = _rows(tokens, side_files.read_word_vectors(we_file, set(tokens), 0), we_file)
    elif we_file:
        # A built vocabulary also takes the file's commonest words, which training may never see.
        seen = counts()
        vectors = side_files.read_word_vectors(we_file, seen, args.max_vocab_size)
        seen_first = sorted(vectors, key=lambda token: token not in seen)
        tokens = list(dict.fromkeys(tokens + seen_first))[: args.max_vocab_size]
        rows = _rows(tokens, vectors, we_file)
    return Vocabulary(list(dict.fromkeys(tokens + special)), rows)


def _rows(tokens: list[str], vectors: dict[str, np.ndarray], we_file: str) -> np.ndarray:
    """Returns the tokens' vectors as [tokens, width], with NaN for a token that has none."""
    covered = sum(token in vectors for token in tokens)
    if not covered:
        raise DetextError(f"{we_file} has a vector for no word of the vocabulary. Raise --max_vocab_size.")
    log.info(f"{we_file} has vectors for {covered:,} of {len(tokens):,} tokens.")
    unknown = np.full_like(next(iter(vectors.values())), np.nan)
    return np.stack([vectors.get(token, unknown) for token in tokens])
