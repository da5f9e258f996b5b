"""The rerank clients of other frameworks, which have an environment of their own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from test.server.servers import KEY, QUERY, TEXTS
from test.support import ROOT

pytestmark = [pytest.mark.xdist_group("server"), pytest.mark.slow]

OFFLINE = {
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "HF_HUB_OFFLINE": "1",
    "DO_NOT_TRACK": "1",
}


@pytest.fixture(scope="module")
def found(plain, tmp_path_factory):
    """What the clients made of TEXTS, of which one is padded beyond the server's limit."""
    python = subprocess.check_output([ROOT / "run_scripts/install_rerank_clients.sh"], text=True).strip()
    given = {
        "url": plain.url,
        "key": KEY,
        "query": QUERY,
        "texts": [TEXTS[0].ljust(60_000) + "a", *TEXTS[1:]],
    }
    printed = subprocess.check_output(
        [python, "-I", Path(__file__).with_name("rerank_clients.py")],
        input=json.dumps(given).encode(),
        env=OFFLINE | {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("home"))},
    )
    return json.loads(printed.splitlines()[-1])


def test_each_client_gets_the_models_order(plain, found):
    order = [row["doc_id"] for row in plain.model.rank(QUERY, TEXTS)]
    assert found["orders"] == dict.fromkeys(found["orders"], order) and len(found["orders"]) == 12


def test_clients_pass_on_why_they_were_refused(found):
    silent = {name for name, error in found["errors"].items() if "The key is missing or wrong" not in error}
    assert silent == {"dify", "langchain infinity", "llama-index tei"}  # These read no error's body.
    assert found["too many"].startswith("documents has 51 items")
