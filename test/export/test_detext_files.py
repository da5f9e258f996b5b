"""The sample files of LinkedIn's DeText train with the flags that its users give."""

import pytest

from detext import DetextArg, load_model, run_detext
from test.inference.saved import signature_def
from test.support import public_data

COMMON = """--label_column_name label --vocab_file vocab.txt --vocab_file_for_id_ftr vocab.txt
    --distribution_strategy one_device --num_gpu 0
    --num_train_steps 10 --steps_per_stats 10 --train_batch_size 2 --test_batch_size 2
    --optimizer adamw --learning_rate 0.002 --ltr_loss_fn softmax --num_units 8 --num_filters 4"""
RANKING = "--pmetric ndcg@10 --query_column_name query"

# File → its flags, and the export's inputs. A star marks a sparse column.
FILES = {
    "sample_data/hc_examples.tfrecord": (
        f"""{RANKING} --doc_text_column_names doc_title --user_text_column_names usr_headline
        --dense_ftrs_column_names wide_ftrs --nums_dense_ftrs 2""",
        "query doc_title usr_headline wide_ftrs",
    ),
    "train/ranking/tfrecord/test.tfrecord": (
        f"""{RANKING} --doc_text_column_names doc_title doc_headline
        --user_text_column_names user_title user_headline --doc_id_column_names doc_headline_id
        --user_id_column_names user_headline_id --dense_ftrs_column_names dense_ftrs dense_ftrs_2
        --nums_dense_ftrs 2 2 --sparse_ftrs_column_names sparse_ftrs --nums_sparse_ftrs 10
        --shallow_tower_sparse_ftrs_column_names sparse_ftrs1 --nums_shallow_tower_sparse_ftrs 10
        --weight_column_name weight""",
        """query doc_title doc_headline user_title user_headline doc_headline_id user_headline_id
        dense_ftrs dense_ftrs_2 sparse_ftrs* sparse_ftrs1*""",
    ),
    "train/dataset/tfrecord/test.tfrecord": (
        f"""{RANKING} --doc_text_column_names doc_completedQuery
        --user_text_column_names usr_headline usr_skills usr_currTitles
        --doc_id_column_names docId_completedQuery --user_id_column_names usrId_currTitles
        --dense_ftrs_column_names wide_ftrs one_more_wide_ftrs --nums_dense_ftrs 3 3
        --weight_column_name weight""",
        """query doc_completedQuery usr_headline usr_skills usr_currTitles docId_completedQuery
        usrId_currTitles wide_ftrs one_more_wide_ftrs""",
    ),
    "train/multitask/tfrecord/test.tfrecord": (
        f"""{RANKING} --doc_text_column_names doc_field1 doc_field2 --dense_ftrs_column_names wide_ftrs
        --nums_dense_ftrs 10 --task_id_column_name task_id --task_ids 0 1 --task_weights 0.2 0.8""",
        "query doc_field1 doc_field2 wide_ftrs task_id",
    ),
    "train/classification/tfrecord/test.tfrecord": (
        """--task_type classification --num_classes 6 --pmetric accuracy --doc_text_column_names query_text
        --user_text_column_names user_headline --dense_ftrs_column_names dense_ftrs --nums_dense_ftrs 8
        --test_batch_size 1""",
        "query_text user_headline dense_ftrs",
    ),
    "train/binary_classification/tfrecord/test.tfrecord": (
        """--task_type binary_classification --pmetric auc --query_column_name query
        --doc_text_column_names doc_title --user_text_column_names user_headline
        --dense_ftrs_column_names dense_ftrs --nums_dense_ftrs 8
        --sparse_ftrs_column_names sparse_ftrs --nums_sparse_ftrs 30
        --shallow_tower_sparse_ftrs_column_names shallow_tower_sparse_ftrs
        --nums_shallow_tower_sparse_ftrs 30""",
        "query doc_title user_headline dense_ftrs sparse_ftrs* shallow_tower_sparse_ftrs*",
    ),
}


def tensors_of(column):
    return {column.replace("*", part) for part in ("_indices", "_values", "_dense_shape")}


@pytest.mark.slow
@pytest.mark.parametrize("file", FILES)
def test_it_trains_exports_and_evaluates(file, tmp_path, monkeypatch):
    monkeypatch.chdir(public_data("formats", "detext").resolve())
    flags, columns = FILES[file]
    argv = f"{COMMON} {flags} --train_file {file} --dev_file {file} --test_file {file}".split()
    run = run_detext(DetextArg.__from_argv__([*argv, "--out_dir", str(tmp_path)], error_on_unknown=True))
    assert run.steps == 10
    assert set(signature_def(run.export_dir).inputs) == set().union(*map(tensors_of, columns.split()))
    assert load_model(tmp_path).evaluate(file).metrics == pytest.approx(run.test, abs=1e-5)
