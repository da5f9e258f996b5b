"""What a model knows of its subword tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# The kinds of tokenizers: BERT's, which a SavedModel can run too, and any other, from its tokenizer.json.
WORDPIECE, LIBRARY = "wordpiece", "tokenizer_json"
# In a template, these stand for all the tokens of the first text and of the second.
FIRST_TEXT, SECOND_TEXT = -1, -2

Template = list[list[int]]  # Each item is a token id, and the token type that goes with it.


@dataclass
class TokenizerSpec:
    """The name and the settings of a subword tokenizer."""

    name: str
    # Written to model.json as they are. They always include the special tokens "start" and "end".
    options: dict[str, Any]

    def template(self, tokens: list[str]) -> Template:
        """Returns how a pair of texts is laid out. Unless the options say otherwise, that is as in BERT."""
        start, end = (tokens.index(self.options[key]) for key in ("start", "end"))
        usual = [[start, 0], [FIRST_TEXT, 0], [end, 0], [SECOND_TEXT, 1], [end, 1]]
        return list(self.options.get("pair", usual))


def wordpiece_spec(
    lower_case: bool = True,
    strip_accents: bool = True,
    split_chinese: bool = True,
    start: str = "[CLS]",
    end: str = "[SEP]",
    unknown: str = "[UNK]",
    other_special: Sequence[str] = ("[PAD]", "[MASK]"),
) -> TokenizerSpec:
    """Returns BERT's tokenizer, with its options under the names and in the order in which they are stored.

    Two more may follow: the template "pair", and "normalized", the added tokens that are looked for in the
    normalised text. The special ones are looked for in the text as it is.
    """
    options = {
        "lower_case": lower_case,
        "strip_accents": strip_accents,
        "split_chinese": split_chinese,
        "start": start,
        "end": end,
        "unknown": unknown,
        "other_special": list(other_special),
        "version": 2,  # Without it, a hundred rare marks count as punctuation, which to transformers do not.
    }
    return TokenizerSpec(WORDPIECE, options)


def special_tokens(tokens: list[str], options: dict[str, Any]) -> list[str]:
    """Returns the tokens that a WordPiece tokenizer keeps whole where a text has them as they are."""
    named = {options["start"], options["end"], options["unknown"], *options["other_special"]}
    return sorted(named.intersection(tokens).difference(options.get("normalized", [])))
