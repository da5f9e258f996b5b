"""A file that is merely not cached never passes for one that the model lacks."""

import contextlib
import hashlib
import http.server
import json
import re
import threading

import huggingface_hub as hub
import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants, errors
from tokenizers import BertWordPieceTokenizer

from detext import DetextError
from detext.pretrained.families.bert import BERT
from detext.pretrained.hub import HubModel
from detext.pretrained.loading import Pretrained
from detext.pretrained.prompts import prompts_of
from detext.pretrained.tokenizer_files import tokenizer_of

COMMIT = "c0" * 20
ABSENT = ("X-Error-Code", "EntryNotFound")
POOLING = "1_Pooling/config.json"


def files_of(architecture, **more):
    tensors = {"pooler.dense.weight": np.ones((1, 1), np.float32)}
    if "Classification" in architecture:
        tensors["classifier.weight"] = np.ones((1, 1), np.float32)
    texts = {
        "config.json": {"architectures": [architecture], **dict.fromkeys(BERT.sizes.values(), 1)},
        **more,
    }
    return {name: json.dumps(content).encode() for name, content in texts.items()} | {
        "model.safetensors": safetensors.numpy.save(tensors),
        "vocab.txt": b"[UNK]\n[CLS]\n[SEP]\n",
    }


CASED = {"tokenizer_config.json": {"do_lower_case": False}}
FAST = {"tokenizer.json": json.loads(BertWordPieceTokenizer({"[UNK]": 0, "[CLS]": 1, "[SEP]": 2}).to_str())}
SENTENCES = {
    "modules.json": [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}],
    POOLING: {"pooling_mode_mean_tokens": True},
    "sentence_bert_config.json": {"do_lower_case": True},
    "config_sentence_transformers.json": {"similarity_fn_name": "dot"},
}
# Each model's files, and the pooling and lower-casing that they ask for.
MODELS = {
    "sentences": (files_of("BertModel", **CASED, **SENTENCES), ("mean", True)),
    "bare": (files_of("BertModel", **CASED), ("tanh", False)),
    "masked": (files_of("BertForMaskedLM"), ("tanh", True)),
    "cased": (files_of("BertForMaskedLM", **CASED), ("tanh", False)),
    "ranker": (files_of("BertForSequenceClassification", **CASED, **FAST), ("tanh", False)),
}


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves MODELS as the Hub does or, under the owner `mirror`, with no commit in a 404."""

    def do_HEAD(self):
        if self.path.startswith("/api/"):
            return self.describe(*self.path.split("?")[0].split("/")[3:6])
        _, owner, name, _, _, file = self.path.split("/", 5)
        content = MODELS[name][0].get(file)
        self.send_response(403 if self.server.is_down else 404 if content is None else 200)
        if content or (owner != "mirror" and not self.server.is_down):
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header(*(("ETag", hashlib.sha1(content).hexdigest()) if content else ABSENT))
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        return content

    def describe(self, owner, name, part=""):
        files = [
            {"type": "file", "path": path, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
            for path, content in MODELS[name][0].items()
        ]
        content = json.dumps(files if part == "tree" else {"id": f"{owner}/{name}", "sha": COMMIT}).encode()
        self.send_response(403 if self.server.is_down else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.is_down, address = False, f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def offline(server, monkeypatch):
    def read_offline(name):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        return read(name)

    return read_offline


def read(name):
    model = HubModel(name, "bert_hub_url")
    assert model.has_tensor("pooler.dense.weight") and prompts_of(model, False) == ("", "")
    pretrained = Pretrained(model)
    spec = pretrained.architecture(is_cross=False, ranks=False)
    pooling = spec.stages[0].activation if spec.stages else spec.pooling[0]
    return pooling, tokenizer_of(model, pretrained.settings.lowers)[1].options["lower_case"]


def fetch(name, but=()):
    """Fills the cache as another library would, and records no absent file."""
    for file in MODELS[name][0].keys() - set(but):
        hub.hf_hub_download(f"mirror/{name}", file)
    return f"mirror/{name}"


@pytest.mark.parametrize("owner", ["hub", "mirror"])
@pytest.mark.parametrize("name", MODELS)
def test_one_run_with_the_network_is_enough(name, owner, server, offline, logged):
    assert read(f"{owner}/{name}") == MODELS[name][1]
    server.is_down = True
    assert read(f"{owner}/{name}") == offline(f"{owner}/{name}") == MODELS[name][1]
    assert not logged


@pytest.mark.parametrize("but", [*([file] for file in MODELS["sentences"][0]), list(SENTENCES)])
def test_a_file_that_matters_and_is_not_cached_is_an_error(but, offline, logged):
    name = fetch("sentences", but)
    with pytest.raises(DetextError) as caught:
        offline(name)
    assert re.search(f"{but[0]} is not cached.*Run once without it", "\n".join([*logged, str(caught.value)]))


def test_a_failed_request_is_an_error(server):
    name = fetch("cased")
    server.is_down = True
    with pytest.raises(DetextError, match=r"cannot fetch modules\.json"):
        read(name)


@pytest.mark.parametrize("name", ["ranker", "masked", "cased"])
def test_a_model_with_a_head_loads_from_a_cache_without_records(name, offline, logged):
    assert offline(fetch(name)) == MODELS[name][1]
    assert any("modules.json is not cached" in line for line in logged)


def test_a_listed_file_is_never_taken_for_absent(offline, tmp_path):
    read("hub/cased")
    next(tmp_path.rglob("tokenizer_config.json")).unlink()
    with pytest.raises(DetextError, match=r"tokenizer_config\.json is not cached"):
        offline("hub/cased")


def test_a_cache_without_a_listing_may_record_what_is_absent(offline, logged):
    for file in [*MODELS["bare"][0], "modules.json", "tokenizer.json", "added_tokens.json"]:
        with contextlib.suppress(errors.EntryNotFoundError):
            hub.hf_hub_download("hub/bare", file)
    assert offline("hub/bare") == MODELS["bare"][1] and not logged
