"""The featurizer's signals, and what it keeps of a table."""

import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from farmhash import Fingerprint64
from hypothesis import example, given, settings
from hypothesis import strategies as st

from detext import compiled, cores
from detext.data.lists import Lists
from detext.data.packed import Packed, splits_of
from detext.data.table import Table, strings_of
from detext.features import history, lexical, words
from detext.features.featurizer import Featurizer
from detext.features.recent import RecentDocuments
from detext.features.words import splitter_of
from detext.spec.characters import packaged_characters
from detext.spec.model_spec import FEATURE_VERSION, Analyzer, ModelSpec
from detext.spec.signals import signal_names
from detext.spec.vocabularies import Corpus, Vocabularies
from test.features.plain_signals import BODIES, KNOWN, TITLES, TRIGRAMS, WORDS, plain, texts
from test.ingest.reading import args_of, roles_of

BY_FIELD = Vocabularies(
    corpus=Corpus(10, TITLES | BODIES, KNOWN.corpus.mean_lengths, {"title": TITLES, "body": BODIES}),
    trigrams=Corpus(10, TRIGRAMS, KNOWN.trigrams.mean_lengths, {"title": TRIGRAMS, "body": {}}),
)


def spec_of(columns, known=KNOWN, version=FEATURE_VERSION):
    row = {"query": "a", "label": [1], **{name: ["a"] for name in columns}}
    flags = {"doc_text_column_names": columns, "emb_sim_func": ["lexical"]}
    args = args_of([row], **flags).replace(**vars(roles_of([row], **flags)[0]))
    return ModelSpec(args, [], known, None, None, feature_version=version)


def table_of(**columns):
    strings = {name: strings_of([" ".join(text).encode() for text in own]) for name, own in columns.items()}
    return Table(len(next(iter(strings.values()))), strings)


def random_lists(count=30):
    """Lists that share their documents. Some are empty, and so are some texts."""

    def column(rows, longest):
        return [rng.choice(WORDS, rng.integers(longest)) for _ in range(rows)]

    rng = np.random.default_rng(0)
    documents = table_of(title=column(20, 4), body=column(20, 30))
    rows = Packed.of([rng.integers(20, size=rng.integers(6)) for _ in range(count)])
    return Lists(table_of(query=column(12, 5)), documents, rng.integers(12, size=count), rows)


@pytest.mark.usefixtures("either_way")
@pytest.mark.parametrize(("version", "prior"), [(1, 0.5), (FEATURE_VERSION, 15)])
def test_signals_equal_a_plain_calculation(version, prior):
    featurizer = Featurizer(spec_of(["title"], version=version))

    @settings(max_examples=30)
    @given(st.lists(st.tuples(texts, st.lists(texts, min_size=1, max_size=3)), min_size=1, max_size=3))
    @example([([], [[]])])
    @example([(["東", "ласточка"], [["the", "東", "ласточка"], ["ласточка", "東"], ["ласточки"]])])
    def check(lists):
        titles = [title for _, own in lists for title in own]
        rows = Packed(np.arange(len(titles)), splits_of(np.array([len(own) for _, own in lists])))
        queries = table_of(query=[query for query, _ in lists])
        signals = featurizer.signals(Lists(queries, table_of(title=titles), np.arange(len(lists)), rows))
        expected = [plain(query, title, prior) for query, own in lists for title in own]
        names = signal_names(version)
        np.testing.assert_allclose(signals, [[one[name] for name in names] for one in expected], atol=1e-5)

    check()


def test_the_interpreter_and_the_machine_code_agree_to_the_last_bit(monkeypatch):
    spec = spec_of(["title", "body"], BY_FIELD)
    with compiled.warming_up(seconds=300):
        Featurizer(spec).signals(random_lists())
    expected = Featurizer(spec).signals(random_lists())
    monkeypatch.setattr(compiled._Compiled, "__call__", lambda self, *arguments: self._function(*arguments))
    np.testing.assert_array_equal(Featurizer(spec).signals(random_lists()), expected)


def test_a_pairs_signals_depend_on_no_other_pair(monkeypatch):
    featurizer, lists = Featurizer(spec_of(["title", "body"], BY_FIELD)), random_lists()
    alone = [featurizer.signals(lists.take(np.array([one])).compacted()) for one in range(len(lists))]
    np.testing.assert_array_equal(featurizer.signals(lists), np.concatenate(alone))
    monkeypatch.setattr(lexical, "_PART_BYTES", 500)
    monkeypatch.setattr(lexical, "_QUERY_BYTES", 100)
    np.testing.assert_array_equal(featurizer.signals(random_lists()), np.concatenate(alone))
    monkeypatch.setattr(lexical, "_KEPT_BYTES", 0)
    np.testing.assert_array_equal(featurizer.signals(random_lists()), np.concatenate(alone))


@pytest.mark.parametrize("recent_bytes", [1, 30_000, 1 << 24])
def test_documents_that_come_again_have_the_same_signals_whatever_is_kept(recent_bytes):
    spec, lists = spec_of(["title", "body"], BY_FIELD), random_lists()
    plain, featurizer = Featurizer(spec), Featurizer(spec, recent_bytes=recent_bytes)
    requests = [lists.take(np.array([one])) for one in range(len(lists))] * 3
    with ThreadPoolExecutor(3) as pool:
        signals = pool.map(lambda request: featurizer.signals(request.compacted()), requests)
    np.testing.assert_array_equal(np.vstack(list(signals)), np.vstack(list(map(plain.signals, requests))))


def test_a_document_is_analysed_again_only_if_it_has_changed_or_was_forgotten():
    spec, analysed = spec_of(["title"]), []
    analyzer = lexical.Lexical(
        spec, splitter_of(Analyzer.of(spec.network, spec.feature_version), packaged_characters())
    )

    def analyze(table):
        analysed.extend(table.strings["title"].to_pylist())
        return analyzer.analyze(table)

    recent = RecentDocuments(["title"], most_bytes=5000)
    for titles in (["red", "lamp"], ["lamp", "red"], ["lamp", "reds"], ["x" * 5000], ["red"], ["red"]):
        recent.analysis(table_of(title=[[one] for one in titles]), analyze)
    assert analysed == [b"red", b"lamp", b"reds", b"x" * 5000, b"red"]


def test_long_words_and_a_long_query_in_many_lists_take_little_memory():
    rng, featurizer = np.random.default_rng(0), Featurizer(spec_of(["title"]))
    documents = table_of(title=[["lamp", rng.bytes(50_000).hex()]] * 400)
    queries = table_of(query=[["lamp", *map(str, range(20_000))]])
    lists = Lists(queries, documents, np.zeros(400, np.int64), Packed.even(np.arange(400), 1))
    featurizer.signals(lists.take(np.arange(5)).compacted())  # The compiler's memory does not count.
    tracemalloc.start()
    signals = featurizer.signals(lists)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 * cores.usable()  # The documents' trigrams alone are 320 MB.
    assert signals[:, 0].tolist() == [np.float32(1 / 20_001)] * 400


def test_a_table_is_split_once_for_all_models_and_threads(monkeypatch):
    def counted(texts, classes, original=words.split):
        sizes.append(sum(map(len, texts := list(texts))))
        return original(texts, classes)

    sizes, lists, spec = [], random_lists(), spec_of(["title", "body"], BY_FIELD)
    monkeypatch.setattr(words, "split", counted)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda one: one.signals(lists), [Featurizer(spec), Featurizer(spec)] * 4))
    words.words_of(lists.documents, ["title", "body"], Analyzer())
    assert sorted(sizes) == [12, 2 * 20]
    assert all(np.array_equal(one, results[0]) for one in results)


@pytest.mark.parametrize("gone", ["featurizer", "lists"])
def test_an_analysis_goes_with_its_model_or_its_table_without_the_collector(gone):
    held = {"featurizer": Featurizer(spec_of(["title", "body"], BY_FIELD)), "lists": random_lists()}
    held["featurizer"].signals(held["lists"])
    terms = weakref.ref(held["featurizer"]._signals.analyze(held["lists"].documents).terms)
    gc.disable()
    try:
        assert terms() is not None
        del held[gone]
        assert terms() is None
    finally:
        gc.enable()


@given(st.lists(st.tuples(*[st.integers(-(2**63), 2**63 - 1)] * 2), min_size=1))
def test_the_historys_keys_are_the_librarys_fingerprints(pairs):
    pairs = np.array(pairs, "<i8")
    keys = history.pair_keys(pairs[:, 0], pairs[:, 1])
    assert keys.view(np.uint64).tolist() == [Fingerprint64(pair.tobytes()) for pair in pairs]
