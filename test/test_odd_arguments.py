"""Whatever a public call is given, it works or raises a DetextError."""

import random

import numpy as np
import pandas as pd
import pytest

import detext
from detext import DetextArg, DetextError, load_model
from detext.args import legacy
from detext.args.flag import flags_of
from detext.args.groups import InputArgs
from detext.run_detext import main, run_detext
from test.odd_values import odd_values
from test.test_python_api import COLUMNS, DOCUMENTS, FIRST, NEEDED, STORED, USER, model

pytestmark = pytest.mark.xdist_group("python_api")


def in_cell(row, name):
    return lambda value: row | {name: value}


def calls():
    """Each argument of each public call, as a function of its value."""
    cnn, row = model("cnn"), DOCUMENTS[0] | USER | {"query": "rug", "label": 1, "uid": 1, "position": 1}
    stored = model("cnn", document_vectors_file=STORED / "vectors.parquet")
    found = {
        "rank: query": lambda value: cnn.rank(value, DOCUMENTS, **USER),
        "rank: documents": lambda value: model("lstm").rank("rug", value),
        "rank: a document": lambda value: model("lstm").rank("rug", [value, value]),
        "rank: a column": lambda value: cnn.rank("rug", DOCUMENTS, usrId_segment=value),
        "rank: a stored key": lambda value: stored.rank(
            "rug", [{"doc_id": value, "dense_features": None}], **USER
        ),
        "predict": lambda value: list(cnn.predict(value)),
        "predict, with vectors": lambda value: list(stored.predict(value)),
        "predict: a row": lambda value: list(cnn.predict([row, value])),
        "evaluate": cnn.evaluate,
        "evaluate: metrics": lambda value: cnn.evaluate([row], value),
        "evaluate: a metric": lambda value: cnn.evaluate([row], [value]),
        "evaluate: trec_eval": lambda value: cnn.evaluate([row], trec_eval=value),
        "load_model": load_model,
        "DetextArg": DetextArg,
        "argv": DetextArg.__from_argv__,
        "argv: a word": lambda value: DetextArg.__from_argv__(["--out_dir=run", "--train_file", value]),
        "argv: error_on_unknown": lambda value: DetextArg.__from_argv__(["--x"], value),
        "run_detext": run_detext,
        "the module run_detext": detext.run_detext,
        "main": main,
    }

    def for_each(title, names, call):
        for name in names:
            found[f"{title}: {name}="] = lambda value, name=name: call({name: value})

    options = ("document_vectors_file", "first_pass_model_dir", "rerank_top", "precision")
    flags = [
        *flags_of(DetextArg),
        *legacy.RENAMED,
        *legacy.REFUSED,
        "use_deep",
        "lambda_metric",
        "self",
        "cls",
    ]
    older = DetextArg(**NEEDED)
    for_each("load_model", options, lambda given: load_model("nowhere", **given))
    for_each("rank", COLUMNS, lambda given: cnn.rank("rug", [DOCUMENTS[0] | given] * 2, **USER))
    for_each("a row", row, lambda given: cnn.evaluate([row | given]))
    for_each("a frame", row, lambda given: list(cnn.predict(frame_of(row | given))))
    for_each("a list", FIRST, lambda given: cnn.evaluate([FIRST | given]))
    for_each("reading", [*flags_of(InputArgs), "self"], lambda given: cnn.evaluate([row], **given))
    for_each("flags", flags, lambda given: older.replace(**given).__to_argv__())
    for_each("a loss", ["ltr"], lambda given: DetextArg(**NEEDED, **given, use_tfr_loss=True))
    return found


def frame_of(row):
    cells = np.empty((1, len(row)), object)
    for index, value in enumerate(row.values()):
        cells[0, index] = value
    return pd.DataFrame(cells, columns=list(row), dtype=object)


def test_no_public_call_raises_a_raw_exception(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, raw = random.Random(0), []
    for name, call in calls().items():
        values = odd_values()
        # Flags and cells share their code, so each of those takes a sample.
        for value in rng.sample(values, 6) if "=" in name else values:
            try:
                call(value)
            except DetextError:
                pass
            except SystemExit as stop:
                assert (name, stop.code) == ("main", 2)
            except Exception as error:
                raw.append(f"{name} {value!r:.50}: {error!r:.150}")
    assert not raw, "\n".join(raw)
