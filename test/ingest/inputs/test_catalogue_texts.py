from detext.ingest.inputs.catalogue_texts import catalogue_texts
from test.ingest.catalogues import CATALOGUE, JUDGMENTS, QUERIES, changed
from test.ingest.reading import input_of, roles_of


def texts_of(judged, columns):
    flags = {
        "corpus_file": changed(CATALOGUE, "tags", [["a b", "c"], [], None, ["c"]]),
        "queries_file": QUERIES,
    }
    return catalogue_texts(input_of(judged, **flags).read_as(roles_of(judged, **flags)[0]), columns)


def test_documents_that_no_list_has_count_too():
    [chunk] = texts_of(JUDGMENTS[:3], ["title", "tags"])
    assert chunk == {
        "title": [one["title"].encode() for one in CATALOGUE],
        "tags": [b"a b\nc", b"", b"", b"c"],
    }


def test_a_catalogue_does_not_speak_for_texts_that_the_lists_have():
    assert texts_of(changed(JUDGMENTS, "title", "abcde"), ["title", "tags"]) is None
