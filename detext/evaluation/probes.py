"""Made-up records that take a model down its odd paths: other scripts, empty texts and missing values."""

import numpy as np

from detext.args.groups import MULTILABEL
from detext.inference.explanations.references import REFERENCES, reference_numbers, reference_strings
from detext.ingest.formats.examples import Column, as_float32
from detext.ingest.records.record import Record
from detext.spec.model_spec import ModelSpec
from detext.spec.signals import dense_places

_ODD_TEXTS = (
    "",
    "Crème brûlée, STRAßE & İstanbul: ﬁne 2020?!",
    "東京タワーの夜景 서울 กรุงเทพมหานคร",
    "مَرْحَبًا שָׁלוֹם नमस्ते Привет ΟΔΟΣ 👩‍🔬",
)
_SPARSE_ENTRIES = 3


def probes(spec: ModelSpec) -> list[Record]:
    """Returns a few records, whose other values are drawn from the model's own statistics."""
    schema, rng = spec.schema, np.random.default_rng(0)
    size, usual = (REFERENCES if schema.ranks else 1), reference_numbers(spec)
    strings = {name: _strings(spec, name, rng) for name in schema.list_strings + schema.doc_strings}
    records = []
    for number in range(REFERENCES + len(_ODD_TEXTS)):
        labels = np.zeros(schema.num_classes if schema.task == MULTILABEL else size, np.float32)
        columns: dict[str, Column] = {schema.label: labels}
        for name, values in strings.items():
            count = size if name in schema.doc_strings else 1
            columns[name] = [values[(number + doc) % len(values)] for doc in range(count)]
        numbers = np.where(rng.random((size, usual.shape[1])) < 0.2, np.nan, rng.choice(usual, size))
        for name, place in dense_places(schema).items():
            columns[name] = (numbers if name in schema.precise else as_float32(numbers))[:, place].ravel()
        for name, features in schema.all_sparse.items():
            entries = rng.integers([[size], [features]], size=(2, _SPARSE_ENTRIES))
            parts = [*entries, rng.random(_SPARSE_ENTRIES, np.float32)][0 if schema.ranks else 1 :]
            columns |= dict(zip(schema.sparse_keys(name), parts, strict=True))
        if schema.task_id:
            columns[schema.task_id] = rng.choice(schema.task_ids, 1)
        if schema.weight:
            columns[schema.weight] = np.ones(1, np.float32)
        records.append(Record(size, columns))
    return records


def _strings(spec: ModelSpec, column: str, rng: np.random.Generator) -> list[bytes]:
    """Returns usual values of a text or id column, and then the odd texts."""
    known = spec.vocabularies.ids if column in spec.schema.ids else spec.vocabularies.tokens
    drawn = rng.integers(len(known) or 1, size=(REFERENCES, min(5, len(known))))
    pairs = zip(reference_strings(spec, column), drawn, strict=True)
    usual = [value or " ".join(known[index] for index in indices).encode() for value, indices in pairs]
    return usual + [text.encode() for text in _ODD_TEXTS]
