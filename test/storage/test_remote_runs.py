"""Whole runs whose data and out_dir are on S3."""

import pytest

from detext import DetextError, load_model, storage
from test.cluster.harness import BASE, MATCHING, argv_of, assert_same_state, free_addresses
from test.support import command, read_jsonl, train, write_tfrecord

pytestmark = pytest.mark.cluster


@pytest.fixture
def data(s3, tmp_path):
    """TFRecord, which is streamed, for training; JSON Lines, which is converted, for dev."""
    rows = [{**row, "label": list(map(float, row["label"]))} for row in read_jsonl(BASE["train_file"])]
    storage.write_bytes(
        f"{s3}/train_file/part-0", storage.read_bytes(write_tfrecord(tmp_path / "part", rows))
    )
    storage.write_bytes(f"{s3}/dev_file/part-0", BASE["dev_file"].read_bytes())
    return {flag: f"{s3}/{flag}" for flag in ("train_file", "dev_file")}


def test_train_kill_resume_and_predict_with_a_secret_in_the_url(tasks, s3, data, tmp_path):
    secret = s3.replace("s3://", "s3://dummy:very/secret@")
    flags = {"num_train_steps": 600, "num_eval_rounds": 6, "resume_training": True} | MATCHING
    tasks.start("chief-0", None, argv_of(f"{secret}/run", **data, **flags))
    tasks.wait_for_line("chief-0", "Step 100 dev")
    with pytest.raises(DetextError, match="Another run is alive"):
        train(f"{s3}/run")
    tasks.processes["chief-0"].kill()
    assert tasks.statuses() == {"chief-0": -9}

    train(f"{secret}/run", **BASE | data | flags)
    train(tmp_path / "run", **BASE | flags)
    assert_same_state(f"{s3}/run", tmp_path / "run", tolerance=0)
    assert b"Resuming from step" in storage.read_bytes(f"{s3}/run/logging.txt")
    stored = b"".join(storage.read_bytes(file.path) for file in storage.walk(f"{s3}/run"))
    assert b"very/secret" not in stored + tasks.log("chief-0").encode()

    command(
        "predict",
        "--model_dir",
        f"{s3}/run",
        "--input_file",
        data["dev_file"],
        "--output_file",
        f"{s3}/out.csv",
    )
    first = next(load_model(tmp_path / "run").predict(BASE["dev_file"]))
    assert storage.read_bytes(f"{s3}/out.csv").decode().splitlines()[1] == ",".join(map(str, first.values()))


def test_chief_worker_and_evaluator_share_only_the_store_and_replace_an_earlier_run(tasks, s3, data):
    train(f"{s3}/run", **BASE | data | {"num_train_steps": 9})
    argv = argv_of(f"{s3}/run", **data, num_train_steps=4, num_eval_rounds=2)
    tasks.start_all(free_addresses(chief=1, worker=1, evaluator=1), argv)
    tasks.assert_all_end_with(0)
    assert b"Step 4 dev" in storage.read_bytes(f"{s3}/run/eval_log.txt")
    assert not storage.exists(f"{s3}/run/checkpoints/step-9")
    assert load_model(f"{s3}/run").evaluate(data["dev_file"]).lists == 150
