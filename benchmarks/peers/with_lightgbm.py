"""What a relevance engineer would write in place of DeText: LightGBM on numbers and match features.

    python with_lightgbm.py RECIPE SEED OUTPUT TRAIN DEV TEST [CORPUS]

It goes from the files to the test scores, which it saves with their labels and list sizes as OUTPUT (.npz).
`plain` has the numbers, and BM25 for each text field. `rich` adds, for each field, the TF-IDF cosine over
character trigrams, the share of the query's words that it has, the share of its words that the query has,
and its length. Each distinct text is vectorised once.
"""

import re
import sys
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

_NO_FEATURES = {"uid", "query", "label", "doc_id", "id", "url"}
_HAN = "\u3400-\u9fff"


def read(path: str, corpus: pd.DataFrame | None) -> pd.DataFrame:
    """Returns a row for each query and document, with the rows of a list together."""
    if corpus is not None:
        rows = pd.read_csv(path, sep="\t", dtype={"doc_id": str}, keep_default_na=False)
        rows = rows.rename(columns={"query_id": "uid", "grade": "label"}).sort_values("uid", kind="stable")
        return rows.merge(corpus, left_on="doc_id", right_on="id")
    lists = pd.read_json(path, lines=True, dtype={"query": str})
    rows = lists.explode([name for name in lists if name not in ("uid", "query")], ignore_index=True)
    if "dense_features" in rows:
        rows = rows.join(pd.DataFrame(rows.pop("dense_features").tolist()).add_prefix("f"))
    return rows


def words(text: str) -> list[str]:
    """Returns the words, and character bigrams where there are no spaces."""
    text = text.lower()
    return re.findall(rf"[^\W{_HAN}]+", text) + re.findall(rf"(?=([{_HAN}]{{2}}))", text)


def match_features(queries: pd.Series, field: pd.Series, is_rich: bool) -> list[np.ndarray]:
    (asked, distinct_queries), (read, texts) = pd.factorize(queries), pd.factorize(field.fillna(""))

    def dot(query_terms: Any, text_terms: Any) -> np.ndarray:
        return np.asarray(query_terms[asked].multiply(text_terms[read]).sum(1)).ravel()

    counter = CountVectorizer(analyzer=words)
    counts = counter.fit_transform(texts).astype(float)
    wanted, has = counter.transform(distinct_queries).sign(), counts.sign()
    lengths, frequencies = np.asarray(counts.sum(1)).ravel(), np.asarray(has.sum(0)).ravel()
    idf = np.log(1 + (len(texts) - frequencies + 0.5) / (frequencies + 0.5))
    saturation = np.repeat(1.2 * (0.25 + 0.75 * lengths / lengths.mean()), np.diff(counts.indptr))
    counts.data = idf[counts.indices] * counts.data * 2.2 / (counts.data + saturation)
    if not is_rich:
        return [dot(wanted, counts)]
    trigrams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), dtype=np.float32)
    text_trigrams = trigrams.fit_transform(texts)
    shared, query_words = dot(wanted, has), np.array([len(set(words(one))) for one in distinct_queries])
    return [
        dot(wanted, counts),
        dot(trigrams.transform(distinct_queries), text_trigrams),
        shared / np.maximum(query_words[asked], 1),
        shared / np.maximum(np.diff(has.indptr)[read], 1),
        lengths[read],
    ]


def main(recipe: str, seed: str, output: str, *paths: str) -> None:
    corpus = pd.read_json(paths[3], lines=True, dtype={"id": str}) if paths[3:] else None
    if corpus is not None:
        corpus = corpus.map(lambda value: " ".join(value) if isinstance(value, list) else value)
    rows = pd.concat([read(path, corpus) for path in paths[:3]], keys=range(3))
    columns: list[Any] = []
    for name in (name for name in rows if name not in _NO_FEATURES):
        is_number = pd.api.types.is_numeric_dtype(rows[name])
        columns += [rows[name]] if is_number else match_features(rows["query"], rows[name], recipe == "rich")
    features, split = np.column_stack(columns), rows.index.get_level_values(0)
    labels = [rows["label"][part].to_numpy(float) for part in range(3)]
    sizes = [rows.loc[part].groupby("uid", sort=False).size().to_numpy() for part in range(3)]
    train, dev = (lightgbm.Dataset(features[split == i], labels[i], group=sizes[i]) for i in range(2))
    settings = {"objective": "lambdarank", "learning_rate": 0.05, "eval_at": 10, "seed": int(seed)}
    stopping = lightgbm.early_stopping(50, verbose=False)
    model = lightgbm.train(settings | {"verbose": -1}, train, 1000, [dev], callbacks=[stopping])
    np.savez(output, scores=model.predict(features[split == 2]), labels=labels[2], sizes=sizes[2])


if __name__ == "__main__":
    main(*sys.argv[1:])
