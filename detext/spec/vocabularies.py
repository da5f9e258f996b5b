"""What a model knows of text and ids apart from its weights: tokens, their tokenizer, and word counts."""

from dataclasses import dataclass, field

from detext.spec.tokenizer import TokenizerSpec

# Words outside the vocabulary are hashed to this many extra rows, so that they still match each other.
UNKNOWN_WORD_ROWS = 4096


@dataclass
class Corpus:
    """Statistics of the documents' terms, which the lexical signals need."""

    documents: int = 0
    # For each term, the number of documents that have it in any field.
    frequencies: dict[str, int] = field(default_factory=dict)
    mean_lengths: dict[str, float] = field(default_factory=dict)  # Each column's mean length, in terms.
    # The frequencies in each column, if there are several. Feature version 1 has none.
    by_column: dict[str, dict[str, int]] = field(default_factory=dict)

    def of_fields(self, columns: list[str]) -> tuple[list[dict[str, int]], list[float]]:
        """Returns the frequencies and the mean length of each field that is matched.

        Those are the `columns` and, where each has its own frequencies, all of them as one text.
        """
        lengths = [self.mean_lengths[name] for name in columns]
        if not self.by_column:
            return [self.frequencies] * len(columns), lengths
        return [*(self.by_column[name] for name in columns), self.frequencies], [*lengths, sum(lengths)]


@dataclass
class Vocabularies:
    """A model's tokens and ids, in the order of their rows in the embedding tables."""

    tokens: list[str] = field(default_factory=list)
    tokenizer: TokenizerSpec | None = None  # None where the tokens are whole words.
    ids: list[str] = field(default_factory=list)
    corpus: Corpus = field(default_factory=Corpus)
    trigrams: Corpus | None = None  # The same statistics for character trigrams, from feature version 3 on.
    categories: dict[str, list[str]] = field(default_factory=dict)  # Each column's commonest, as ids.

    @property
    def token_rows(self) -> int:
        """The rows that a table of word embeddings needs."""
        return len(self.tokens) + (0 if self.tokenizer else UNKNOWN_WORD_ROWS)
