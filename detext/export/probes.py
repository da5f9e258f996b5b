"""Made-up lists that take a model down its odd paths: other scripts, empty texts and missing values."""

import numpy as np

from detext.data.lists import SPARSE_ENTRY, Lists
from detext.data.packed import Packed
from detext.data.table import Table, strings_of
from detext.spec.model_spec import ModelSpec
from detext.spec.references import REFERENCES, reference_numbers, reference_strings
from detext.spec.signals import dense_places

_ODD_TEXTS = (
    "",
    "Crème brûlée, STRAßE & İstanbul: ﬁne 2020?!",
    "東京タワーの夜景 서울 กรุงเทพมหานคร",
    "مَرْحَبًا שָׁלוֹם नमस्ते Привет ΟΔΟΣ 👩‍🔬",
)
_MISSING_SHARE = 0.2


def probes(spec: ModelSpec) -> Lists:
    """Returns a few unlabelled lists, the oddest first. Other values follow the model's statistics."""
    schema, rng = spec.schema, np.random.default_rng(0)
    count, length = len(_ODD_TEXTS) + REFERENCES, REFERENCES if schema.ranks else 1
    queries, documents = (
        Table(count, {name: strings_of(_strings(spec, name, rng)) for name in columns})
        for columns in (schema.list_strings, schema.doc_strings)
    )
    rows = Packed.even((np.arange(count)[:, None] + np.arange(length)).ravel() % count, length)
    numbers = rng.choice(reference_numbers(spec), len(rows.values))
    numbers[rng.random(numbers.shape) < _MISSING_SHARE] = np.nan
    dense = {name: numbers[:, place] for name, place in dense_places(schema).items()}
    dense |= {name: dense[name][::length].repeat(length, 0) for name in schema.list_dense}
    tasks = {schema.task_id: rng.choice(schema.task_ids, count)} if schema.task_id else {}
    sparse = {name: _sparse(len(rows.values), size, rng) for name, size in schema.all_sparse.items()}
    return Lists(queries, documents, np.arange(count), rows, dense, tasks, sparse)


def _strings(spec: ModelSpec, column: str, rng: np.random.Generator) -> list[bytes]:
    """Returns the odd texts, and then usual values of a text or id column."""
    known = spec.vocabularies.ids if column in spec.schema.ids else spec.vocabularies.tokens
    drawn = rng.integers(len(known) or 1, size=(REFERENCES, min(5, len(known))))
    pairs = zip(reference_strings(spec, column), drawn, strict=True)
    usual = [value or " ".join(known[index] for index in indices).encode() for value, indices in pairs]
    return [text.encode() for text in _ODD_TEXTS] + usual


def _sparse(documents: int, features: int, rng: np.random.Generator) -> Packed:
    """Returns a sparse column in which a document has up to two entries."""
    entries = np.empty(2 * documents, SPARSE_ENTRY)
    entries["feature"], entries["value"] = rng.integers(features, size=len(entries)), rng.random(len(entries))
    return Packed.even(entries, 2).where(rng.random(len(entries)) < 0.5)
