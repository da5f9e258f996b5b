"""A finished model stays usable, with its results, until the next one in its folder is whole."""

import signal
from pathlib import Path

import pytest

from detext import DetextArg, DetextError, load_model, run_detext, storage
from detext.cli.main import main
from test.cluster.conftest import forks, tasks  # noqa: F401
from test.cluster.harness import BASE, argv_of, free_addresses
from test.server.servers import serving, until
from test.storage.conftest import dummy_keys, s3, s3_api, s3_server  # noqa: F401
from test.stored import stored  # noqa: F401
from test.support import read_jsonl, train

DIVERGING = ["--optimizer=sgd", "--learning_rate=1e38", "--max_gradient_norm=0", "--num_train_steps=20"]
# Another shape of model than the earlier one, with many evaluations.
LONG = {"num_units": 4, "num_train_steps": 10**6, "num_eval_rounds": 0, "steps_per_eval": 50}


def finished_files(run):
    """The export and the results."""
    paths = [file.path for file in storage.walk(f"{run}/export")]
    paths += filter(
        storage.exists, (f"{run}/{n}" for n in ("metrics.json", "report.html", "evidence.json.gz"))
    )
    return {path: storage.read_bytes(path) for path in paths}


def train_again(*flags):
    return run_detext(DetextArg.__from_argv__(["@cnn.flags", *flags]))


@pytest.mark.slow
@pytest.mark.usefixtures("stored")
def test_a_divergence_leaves_the_model_and_its_report():
    before = finished_files("cnn")
    for _ in range(2):
        with pytest.raises(DetextError, match="stopped being finite"):
            train_again("--num_units=3", *DIVERGING)
    assert finished_files("cnn") == before and "cnn/report.html" in before
    scores = [row["score"] for row in load_model("cnn").predict("data.jsonl")]
    assert scores == pytest.approx([row["score"] for row in read_jsonl("cnn.jsonl")], abs=1e-5)

    Path("cnn/evidence.json.gz").unlink()  # As after --noreport, so the page is made from the run's record.
    main(["report", "cnn", "--output_file=page.html"])
    assert "--out_dir" in (page := Path("page.html").read_text()) and "max_gradient_norm" not in page

    mended = ["--num_units=3", "--optimizer=sgd", "--num_train_steps=3", "--resume_training", "--noreport"]
    assert train_again(*mended).steps == 3
    assert finished_files("cnn")["cnn/export/manifest.json"] != before["cnn/export/manifest.json"]
    assert not Path("cnn/report.html").exists() and not Path("cnn/.detext/earlier").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("stored")
def test_so_does_a_divergence_in_further_steps():
    before = finished_files("cnn")
    with pytest.raises(DetextError, match="stopped being finite"):
        train_again("--resume_training", "--learning_rate=1e38", "--num_train_steps=20")
    assert finished_files("cnn") == before


@pytest.mark.cluster
def test_a_server_keeps_the_finished_model_through_ctrl_c_and_then_takes_the_next(tasks, tmp_path):  # noqa: F811
    run = tmp_path / "run"
    train(run, **BASE)
    before = finished_files(run)
    with serving(tmp_path, run) as server:
        first = server.health()
        tasks.start_all(free_addresses(chief=1, evaluator=1), argv_of(run, **LONG))
        tasks.wait_for_line("evaluator-0", "best so far")
        tasks.processes["chief-0"].send_signal(signal.SIGINT)
        tasks.assert_all_end_with(128 + signal.SIGINT)
        assert finished_files(run) == before and server.health() == first

        train(run, **BASE | LONG | {"num_train_steps": 1, "resume_training": True})  # It ends where it is.
        until(lambda: server.health()["model"] != first["model"])
        assert server.metric("model_loads_total") == 2


@pytest.mark.cluster
def test_a_kill_leaves_the_model_on_a_remote_store(tasks, s3):  # noqa: F811
    run = f"{s3}/run"
    earlier = train(run, **BASE)
    before = finished_files(run)
    tasks.start("chief-0", None, argv_of(run, **LONG))
    tasks.wait_for_line("chief-0", "Step 50 dev")
    tasks.end()
    assert finished_files(run) == before
    assert load_model(run).evaluate(BASE["dev_file"]).metrics == pytest.approx(earlier.dev)

    later = train(run, **BASE | LONG | {"num_train_steps": 1, "resume_training": True})
    assert later.steps >= 50 and later.dev != earlier.dev
    assert load_model(run).evaluate(BASE["dev_file"]).metrics == pytest.approx(later.dev)
