import shlex

import pytest

from detext.cli.main import main
from detext.ingest.inputs.input import Input
from detext.ingest.lists.assembly import read_records
from detext.ingest.roles.inference import find_roles
from test.cli.test_data_commands import run, suggested
from test.ingest.catalogues import CATALOGUE, JOINED, JUDGMENTS, QUERIES, changed, plain, renamed, saved
from test.ingest.reading import records_of, schema_of
from test.support import TINY

RICH = [
    one | {"styles": styles, "size": {"cm": cm}, "embedding": [cm, 0.5], "url": f"https://shop.example/{cm}"}
    for one, styles, cm in zip(CATALOGUE, [["a b", "c"], [], ["c"], ["d"]], range(4), strict=True)
]


def saved_shop(folder, catalogue):
    sides = {
        "corpus_file": saved(folder / "catalogue.jsonl", catalogue),
        "queries_file": saved(folder / "queries.jsonl", changed(QUERIES, "likes", [["a b", "c"], ["d"]])),
    }
    return saved(folder / "judged.csv", JUDGMENTS), sides, [f"--{name}={one}" for name, one in sides.items()]


def read_as_suggested(output):
    args = suggested(output)
    data = Input.of(args.train_file, "train_file", args)
    found = find_roles(data)
    return found.schema, plain(read_records(data.read_as(found.args), found.schema))


def test_inspect_shows_roles_and_its_command_joins(tmp_path, capsys):
    judged, _, flags = saved_shop(tmp_path, CATALOGUE)
    output = run(capsys, "inspect", judged, *flags).out
    assert "added date dates" in " ".join(output.split()) and "--all_columns" not in output
    assert read_as_suggested(output)[1] == changed(JOINED, "likes", [["a b\nc"], ["d"]])


def test_inspect_offers_all_columns_of_a_single_table(tmp_path, capsys):
    rows = [row | {"query": "hat", "label": row["id"] % 2} for row in CATALOGUE]
    output = run(capsys, "inspect", saved(tmp_path / "a.csv", rows), "--noall_columns").out
    assert "Add --all_columns" in output and suggested(output).all_columns
    assert read_as_suggested(output)[0].inputs == {
        "query",
        "label",
        "title",
        "color",
        "price",
        "new",
        "added",
    }


@pytest.mark.parametrize(
    "names",
    [{}, {"color": "category", "price": "weight", "new": "label"}, {"color": "uid", "title": "query"}],
)
def test_converted_records_keep_their_values_and_roles(tmp_path, capsys, names):
    judged, sides, flags = saved_shop(tmp_path, renamed(RICH, **names))
    schema, records = read_as_suggested(
        run(capsys, "convert", judged, *flags, "--output_dir", tmp_path / "o").out
    )
    assert records == plain(records_of(judged, **sides))
    assert schema == schema_of(judged, **sides)


@pytest.mark.slow
def test_the_command_that_convert_prints_trains(tmp_path, capsys, monkeypatch):
    judged, _, flags = saved_shop(tmp_path, RICH)
    output = run(capsys, "convert", judged, *flags, "--output_dir", tmp_path / "o").out
    monkeypatch.chdir(tmp_path)
    short = [
        "--num_train_steps=2",
        "--num_eval_rounds=1",
        "--report=False",
        f"--num_units={TINY['num_units']}",
    ]
    main(["train", *shlex.split(output.splitlines()[-1])[1:], "--dev_file=o", *short])
    capsys.readouterr()
    joined = run(capsys, "evaluate", "--input_file", judged, *flags, "--model_dir=run", "--json").out
    assert (
        "ndcg" in joined
        and run(capsys, "evaluate", "--input_file=o", "--model_dir=run", "--json").out == joined
    )
