"""The report of a real run, in a real browser."""

import json
import random
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from detext.cli.main import main
from detext.report import page as pages
from detext.train.loop import evaluator
from test.support import missing, train, write_jsonl

pytestmark = pytest.mark.xdist_group("page")

MARKUP = """</script></style><img src=x onerror="document.title='run'"><b>{{ 7 * 7 }}</b> &amp;"""


def lists(count):
    """The first number decides, with noise. The existing score knows the labels."""
    rng, rows = random.Random(count), []
    for number in range(count):
        numbers = [[rng.random(), rng.random()] for _ in range(5)]
        appeal = [first + rng.gauss(0, 0.15) for first, _ in numbers]
        labels = [int(value == max(appeal) and number > 0) for value in appeal]
        texts = {"query": f"{MARKUP} {number}", "text": [MARKUP] * 5, "shop": [MARKUP, "plain"][number % 2]}
        rows.append(texts | {"dense_features": numbers, "label": labels, "old": labels})
    return rows


def flags_in(folder):
    files = {
        f"{split}_file": write_jsonl(folder / split, lists(count))
        for split, count in (("train", 200), ("dev", 30), ("test", 101))
    }
    learning = {"num_train_steps": 40, "num_eval_rounds": 4, "learning_rate": 0.02, "emb_sim_func": "inner"}
    return files | learning | {"baseline_column_name": "old", "slice_column_names": "shop"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    return train(folder / "<i>run", report=True, **flags_in(folder))


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        missing("The report is tested in Chromium, which is not on PATH.")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def page(browser, run):
    page, requests = browser.new_page(offline=True), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(Path(run.out_dir, "report.html").as_uri())
    yield page
    assert len(requests) == 1  # The page itself.


def test_the_verdict_comes_first_and_admits_that_a_baseline_wins(page, run):
    verdict = "The model is worse than column old. It is better than random, BM25 and file order."
    assert page.locator("main p").first.inner_text() == run.comparison["verdict"] == verdict
    assert json.loads(Path(run.out_dir, "metrics.json").read_text())["comparison"] == run.comparison
    old, chance = (run.comparison["baselines"][name] for name in ("column old", "random"))
    assert (old["model"], old["baseline"], old["wins"]) == (pytest.approx(run.test["ndcg@10"]), 1, 0)
    assert chance["baseline"] == pytest.approx((1 + 0.63093 + 0.5 + 0.43068 + 0.38685) / 5, abs=1e-5)
    assert f"{old['difference']:+.4f}" in page.get_by_role("row", name="column old").inner_text()
    assert "100 test lists" in page.locator("#verdict").inner_text()


def test_markup_in_the_data_stays_text(page):
    assert page.locator("img, script, i").count() == 0 and page.title().endswith("<i>run")
    for place in ("#slices tbody th", "#details summary", "#details li"):
        assert MARKUP in page.locator(place).first.inner_text()


def test_the_keyboard_opens_both_rankings(page):
    closed = page.locator("#details details").nth(1)
    for _ in range(20):
        if closed.locator("summary:focus").count():
            break
        page.keyboard.press("Tab")
    assert not closed.locator("ol").first.is_visible()
    page.keyboard.press("Enter")
    ours, theirs = closed.locator("ol").all()
    assert ours.is_visible() and "label 1" in theirs.locator("li").first.inner_text()
    assert "label 1" not in ours.locator("li").first.inner_text()


def test_it_draws_the_curves_and_finds_the_feature_that_matters(page):
    assert page.locator("#training figcaption").all_inner_texts() == ["Loss", "Dev ndcg@10", "Lists a second"]
    assert page.locator("#importance tbody th").first.inner_text() == "dense_features[0]"
    assert "--baseline_column_name old" in page.locator("pre").inner_text()
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_report_rebuilds_the_page_and_a_run_gains_nothing_on_its_copy(run, tmp_path, capsys):
    copy = shutil.copytree(run.out_dir, tmp_path / "copy")
    main(["report", run.out_dir, "--output_file", str(tmp_path / "again.html")])
    assert (tmp_path / "again.html").read_text() == (copy / "report.html").read_text()
    (copy / "evidence.json.gz").unlink()  # So the copy is measured anew, from its export.
    main(["report", run.out_dir, str(copy), "--output_file", str(tmp_path / "both.html")])
    [line] = [line for line in capsys.readouterr().out.splitlines() if line.startswith("run ")]
    assert line.split()[3:] == ["+0.0000", "+0.000", "to", "+0.000", "1.000", "0/100/0", "within", "noise"]


def test_a_large_set_is_sampled_and_a_failure_loses_no_model(run, tmp_path, monkeypatch, logged, capsys):
    flags = flags_in(tmp_path) | {"num_train_steps": 2, "num_eval_rounds": 1, "test_batch_size": 10}
    monkeypatch.setattr(evaluator, "_MOST_SAMPLED_DOCUMENTS", 200)
    with monkeypatch.context() as patch:
        patch.setattr(pages, "render", lambda *_: 1 / 0)
        result = train(tmp_path / "run", report=True, **flags)
    assert result.test and Path(result.export_dir, "saved_model.pb").exists()
    assert "its report failed" in logged[-1] and not (tmp_path / "run/report.html").exists()
    main(["report", result.out_dir])
    assert "a sample of 34 of the 101" in (tmp_path / "run/report.html").read_text()
    with pytest.raises(SystemExit):
        main(["report", run.out_dir, result.out_dir])
    assert "scored on different lists" in capsys.readouterr().err
