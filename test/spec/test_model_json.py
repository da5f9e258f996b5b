"""model.json keeps its fields, whatever happens to the classes and the flags."""

import dataclasses
import json
import tarfile

import pytest

from detext import DetextArg, migrations
from detext.args.flag import flag, flags_of
from detext.spec import model_json, stored_flags
from test.ingest.reading import refusal
from test.support import ROOT

FIXTURES = ROOT / "test/fixtures"
WITH_MODELS = sorted(path for path in FIXTURES.glob("*/*.tar.xz") if path.name != "files.tar.xz")
CNN = json.loads((FIXTURES / "format-1/cnn/checkpoints/model.json").read_text())


def decode(stored):
    return model_json.decode(json.dumps(stored).encode(), "model.json")


@pytest.mark.parametrize("archive", WITH_MODELS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_what_a_release_wrote_is_written_again_field_for_field(archive):
    with tarfile.open(archive) as files:
        name = archive.name.partition(".")[0]
        folder = "catalogue" if name == "onnx" else "checkpoints"  # That archive holds exports, and no run.
        stored = json.load(files.extractfile(f"{name}/{folder}/model.json"))
    stored["args"] |= migrations.ADDED_FLAGS
    upgraded = migrations.upgrade("model", stored, "model.json") | migrations.stamped({})
    assert json.loads(model_json.encode(decode(stored))) == upgraded


def test_every_flag_is_stored():
    """A new flag needs an entry in migrations.ADDED_FLAGS: the value that older models have had."""
    assert stored_flags.encode_flags(decode(CNN).args).keys() == flags_of(DetextArg).keys()


def test_an_old_model_never_takes_the_default_of_a_later_flag(monkeypatch):
    @dataclasses.dataclass(kw_only=True)
    class Later(DetextArg):
        stem_words: bool = flag(True, "A flag that a later release adds.")

    monkeypatch.setattr(stored_flags, "DetextArg", Later)
    assert "stem_words" in refusal(decode, CNN)
    monkeypatch.setitem(migrations.ADDED_FLAGS, "stem_words", False)
    assert decode(CNN).args.stem_words is False


@pytest.mark.parametrize(
    "args",
    [CNN["args"] | {"num_filters": None}, {k: v for k, v in CNN["args"].items() if k != "num_filters"}],
)
def test_a_flag_that_is_missing_is_not_filled_in(args):
    assert "model.json is damaged (KeyError('num_filters'))" in refusal(decode, CNN | {"args": args})


def test_the_tokens_of_an_unknown_tokenizer_are_not_taken_for_words():
    vocabularies = CNN["vocabularies"] | {"morse": {"start": "-.-.-"}}
    assert "morse" in refusal(decode, CNN | {"vocabularies": vocabularies})
