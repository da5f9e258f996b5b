"""What makes two queries the same."""

from detext.text.plain_words import letters, plain_words


def query_key(text: str) -> str:
    """Returns the query's distinct words, whatever their order, case, accents, punctuation and spacing.

    A model that has learned one such spelling knows them all. The history hashes the same words in the graph.
    """
    words = letters(plain_words(text.encode(errors="replace"))).split()
    return " ".join(sorted(set(words)) or text.split())
