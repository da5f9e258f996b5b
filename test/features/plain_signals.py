"""The match signals of one query and one text, by their definitions."""

import itertools
import math

from hypothesis import strategies as st

from detext.spec.vocabularies import Corpus, Vocabularies

# The corpus has not seen the last four words.
WORDS = ["the", "lamp", "lamps", "lampshade", "東", "ласточка", "ласточки", "lámp"]
TITLES, BODIES = {"the": 9, "lamp": 3, "lamps": 1, "lampshade": 1}, {"the": 4, "東": 2}
TRIGRAMS = {"lam": 5, "e l": 2}
KNOWN = Vocabularies(
    corpus=Corpus(10, TITLES, {"title": 2.5, "body": 4.0}),
    trigrams=Corpus(10, TRIGRAMS, {"title": 12.0, "body": 20.0}),
)
texts = st.lists(st.sampled_from(WORDS), max_size=6)


def share(weights, present):
    return sum(weight for term, weight in weights.items() if term in present) / (sum(weights.values()) or 1)


def plain_bm25(idfs, doc, mean_length):
    saturation = 1.2 * (0.25 + 0.75 * len(doc) / mean_length)
    return sum(
        weight * doc.count(term) * 2.2 / (doc.count(term) + saturation) for term, weight in idfs.items()
    )


def trigrams(words):
    line = f" {' '.join(words)} "
    return [line[start : start + 3] for start in range(len(line) - 2)]


def cosine(idfs, doc, idf):
    weights = {term: doc.count(term) * idf(term) for term in doc}
    norms = math.hypot(*idfs.values()) * math.hypot(*weights.values())
    return sum(weight * weights.get(term, 0) for term, weight in idfs.items()) / (norms or 1)


def plain(spelled_query, spelled_doc, prior):
    def idf(term, frequencies=TITLES):
        return math.log(1 + (10 - frequencies.get(term, 0) + 0.5) / (frequencies.get(term, 0) + prior))

    query, doc = ([word.replace("á", "a") for word in text] for text in (spelled_query, spelled_doc))
    idfs = {word: idf(word) for word in query}
    bm25 = plain_bm25(idfs, doc, 2.5)
    parts = {trigram: idf(trigram, TRIGRAMS) for trigram in trigrams(query)}
    # A stem weighs as the first word that has it.
    stems = {word[:4]: idf(word) for word in reversed(query)}
    runs = (" ".join(query[at : at + 3]) for at in range(len(query)))
    phrase = bool(query) and all(f" {run} " in f" {' '.join(doc)} " for run in runs)
    matched = [query.index(word) + 1 for word in query if word in doc]
    return {
        "overlap": share(dict.fromkeys(query, 1), doc),
        "idf_overlap": share(idfs, doc),
        "stem_overlap": share(stems, {word[:4] for word in doc}),
        "bigram_overlap": share(dict.fromkeys(itertools.pairwise(query), 1), set(itertools.pairwise(doc))),
        "bm25": math.log1p(bm25),
        "relative_bm25": bm25 / (sum(idfs.values()) or 1),
        "first_match": next((1 / place for place, word in enumerate(doc, 1) if word in query), 0),
        "length": math.log((len(doc) + 1) / 3.5),
        "exact_overlap": share(dict(zip(spelled_query, map(idf, query), strict=True)), spelled_doc),
        "trigram_overlap": share(parts, trigrams(doc)),
        "trigram_bm25": 4 * plain_bm25(parts, trigrams(doc), 12) / (sum(parts.values()) or 1),
        "coverage": share(dict.fromkeys(doc, 1), query),
        "idf_coverage": share({word: idf(word) for word in doc}, query),
        "cosine": cosine(idfs, doc, idf),
        "trigram_coverage": share(dict.fromkeys(trigrams(doc), 1), parts),
        "trigram_cosine": cosine(parts, trigrams(doc), lambda term: idf(term, TRIGRAMS)),
        "phrase": phrase,
        "equal": phrase and set(doc) == set(query),
        "query_start": 1 / min(matched, default=math.inf),
        "query_end": max(matched, default=0) / (len(query) or 1),
        "query_idf": math.log1p(sum(idfs.values())) / 4,
    }
