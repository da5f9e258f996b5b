import random

import numpy as np
import pytest

from detext import DetextError, load_model
from detext.args.flag import narrow
from detext.model import scorer
from detext.spec.schema import TEACHER_SCORE
from detext.train.preparation import teacher as teachers
from detext.train.run_directory.directory import RunDirectory
from test.ingest.reading import args_of, batch_of, source_of
from test.support import train

pytestmark = pytest.mark.xdist_group("teacher")

CROSS = "cross-encoder/ms-marco-TinyBERT-L2-v2"
WORDS = ["red", "blue", "sofa", "rug", "mug", "lamp"]


def unlabelled(count):
    rng = random.Random(count)
    return [{"query": rng.choice(WORDS), "text": rng.sample(WORDS, 4)} for _ in range(count)]


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """It likes later words of WORDS better, whatever the query."""
    rows = [row | {"label": [WORDS.index(text) for text in row["text"]]} for row in unlabelled(64)]
    flags = {
        "num_train_steps": 60,
        "learning_rate": 0.03,
        "emb_sim_func": "concat",
        "ltr_loss_fn": "pairwise",
    }
    return train(tmp_path_factory.mktemp("teacher"), train_file=rows, dev_file=rows, **flags)


def test_queries_and_candidates_alone_train_a_student_like_its_teacher(teacher, tmp_path, logged):
    flags = {
        "train_file": unlabelled(100),
        "dev_file": None,
        "ftr_ext": "lstm",
        "emb_sim_func": "concat",
        "learning_rate": 0.03,
    }
    flags |= {"teacher": teacher.out_dir, "use_teacher_embeddings": True, "we_trainable": False}
    result = train(tmp_path, **flags, num_train_steps=60, report=True)
    assert (
        result.pmetric == result.comparison["metric"] == "teacher_agreement"
        and result.dev["teacher_agreement"] > 0.99
    )
    assert [row["doc_id"] for row in load_model(tmp_path).rank("red", WORDS)][:2] == [5, 4]
    tables = [
        RunDirectory(one.out_dir).best.newest().weights["deep/encoder/words"][:6] for one in (teacher, result)
    ]
    np.testing.assert_array_equal(*tables)

    logged.clear()  # A resumed run finds the scores in out_dir.
    assert train(tmp_path, **flags, num_train_steps=62, resume_training=True).steps == 62
    assert not any("scores the lists" in line for line in logged)


@pytest.mark.parametrize("as_stream", [False, True])
def test_scoring_goes_on_where_it_was_interrupted(teacher, tmp_path, monkeypatch, as_stream):
    rows, calls = unlabelled(30), []
    args = narrow(args_of(rows, teacher=teacher.out_dir), teachers.TeacherConfig)
    source, finite = source_of(rows, tmp_path, as_stream=as_stream, teacher=teacher.out_dir), scorer.finite

    def counted(outputs):
        calls.append(len(outputs))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return finite(outputs)

    monkeypatch.setattr(teachers, "_DOCUMENTS_IN_PART", 40)
    monkeypatch.setattr(scorer, "finite", counted)
    with pytest.raises(KeyboardInterrupt):
        teachers.Teacher(args).with_scores(source, str(tmp_path))
    taught = teachers.Teacher(args).with_scores(source, str(tmp_path))
    assert calls == [40] * 4  # The first two parts once, and the third twice.
    scores = batch_of(taught).column(TEACHER_SCORE)
    np.testing.assert_allclose(
        scores, [row["score"] for row in load_model(teacher.out_dir).predict(rows)], atol=1e-5
    )


def test_a_hugging_face_cross_encoder_teaches(tmp_path):
    rows = [
        {
            "query": "what is the capital of france",
            "text": ["Bananas are yellow.", "Paris is the capital of France."],
        }
    ]
    source = source_of(rows, tmp_path, teacher=CROSS)
    teacher = teachers.Teacher(narrow(args_of(rows, teacher=CROSS), teachers.TeacherConfig))
    banana, paris = batch_of(teacher.with_scores(source, str(tmp_path))).column(TEACHER_SCORE)
    assert banana < -5 < 5 < paris
    assert teacher.words(source).rows.shape == (30522, 128) and teacher.words(source).tokenizer


def test_existing_scores_teach_also_without_a_positive(tmp_path):
    rng = np.random.default_rng(0)
    rows = [{"wide_ftrs": x, "big": -3 * x, "label": 0 * x} for x in rng.normal(size=(40, 4))]
    flags = {"teacher_score_column_name": "big", "teacher_loss": "margin_mse", "learning_rate": 0.05}
    assert train(tmp_path, train_file=rows, dev_file=rows, num_train_steps=30, **flags).dev[
        "teacher_agreement"
    ] == pytest.approx(1)


def test_labels_under_another_name_are_not_taken_for_absent(tmp_path):
    pairs, judged = [{"query": q, "text": q} for q in "ab"], [{"query": "a", "text": "b", "relevance": 0}]
    with pytest.raises(DetextError, match="'relevance' looks like it"):
        train(tmp_path, train_file=pairs, dev_file=judged, in_batch_negatives=True)
    with pytest.raises(DetextError, match="Did you mean relevance"):
        train(tmp_path, train_file=judged, label_column_name="relevanc", in_batch_negatives=True)


def test_agreement_needs_the_teachers_scores_on_dev(tmp_path):
    dev = [{"wide_ftrs": [[1], [2]]}]
    rows = [dev[0] | {"big": [2, 1]}]
    with pytest.raises(DetextError, match="neither labels above 0 nor the teacher's scores"):
        train(tmp_path, train_file=rows, dev_file=dev, teacher_score_column_name="big")


def test_a_teacher_that_reads_other_columns_or_would_be_cleared_is_refused(teacher, tmp_path):
    with pytest.raises(DetextError, match=r"reads \['text'\]"):
        train(tmp_path, teacher=teacher.out_dir)
    with pytest.raises(DetextError, match="would replace"):
        train(teacher.out_dir, teacher=teacher.out_dir)


@pytest.mark.slow
def test_positive_pairs_alone_train_two_towers(tmp_path):
    synonyms = {
        "couch": "sofa",
        "cup": "mug",
        "torch": "lamp",
        "carpet": "rug",
        "bike": "cycle",
        "pan": "skillet",
    }
    rows = [{"query": f"{query} {n}", "text": text} for n in range(12) for query, text in synonyms.items()]
    flags = {
        "in_batch_negatives": True,
        "emb_sim_func": "inner",
        "learning_rate": 0.03,
        "num_filters": 16,
        "dropout": 0,
    }
    result = train(tmp_path, train_file=rows, dev_file=None, num_train_steps=240, report=True, **flags)
    assert set(result.comparison["baselines"]) == {"random", "BM25"}  # File order would know the answer.
    model, texts = load_model(tmp_path), list(synonyms.values())
    assert [texts[model.rank(f"{query} 1", texts)[0]["doc_id"]] for query in synonyms] == texts
