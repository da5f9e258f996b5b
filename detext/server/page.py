"""The page at /docs, which shows the OpenAPI description and can send its examples. It loads nothing."""

import base64
import hashlib
import json
from collections.abc import Iterator
from html import escape

from detext.server.fields import Fields

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --tint: #8881; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
details { border-top: 1px solid var(--line); padding: .7rem 0; }
summary { cursor: pointer; }
summary code { font-weight: bold; margin-right: .7rem; }
.sides { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)); gap: 1.5rem; }
.sides > * { margin-top: .8rem; align-self: start; min-width: 0; }
table { border-collapse: collapse; }
th, td { text-align: left; vertical-align: top; padding: .2rem .8rem .2rem 0; }
td { border-top: 1px solid var(--line); }
td code { overflow-wrap: anywhere; }
td:first-child { width: 45%; }
code, textarea, pre { font: 13px/1.4 ui-monospace, monospace; }
textarea, pre { box-sizing: border-box; width: 100%; padding: .6rem; background: var(--tint); }
textarea { border: 1px solid var(--line); resize: vertical; }
pre { white-space: pre-wrap; overflow-wrap: anywhere; }
pre:empty { display: none; }
button, input { font: inherit; padding: .2rem .9rem; }
"""
_SCRIPT = """
for (const form of document.forms) form.onsubmit = async (event) => {
  event.preventDefault();
  const shown = form.querySelector("pre"), key = document.getElementById("key");
  const headers = {"Content-Type": "application/json"};
  if (key) headers.Authorization = "Bearer " + key.value;
  try {
    const body = form.querySelector("textarea")?.value;
    const reply = await fetch("." + form.dataset.path, {method: form.dataset.method, headers, body});
    let text = await reply.text();
    if (reply.headers.get("Content-Type").includes("json")) text = JSON.stringify(JSON.parse(text), null, 2);
    shown.textContent = reply.status + "\\n" + text;
  } catch (error) {
    shown.textContent = error;
  }
};
"""


def _hashed(code: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()}'"


POLICY = (
    f"default-src 'none'; style-src {_hashed(_STYLE)}; script-src {_hashed(_SCRIPT)}; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def render(description: Fields) -> str:
    """Returns the page for an OpenAPI document."""
    info, paths = description["info"], description["paths"]
    routes = [(path, method, one) for path, methods in paths.items() for method, one in methods.items()]
    key = '<p><label>API key <input id="key" type="password"></label></p>' if description["security"] else ""
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><link rel="icon" href="data:,">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(info['title'])}</title><style>{_STYLE}</style><h1>{escape(info['title'])}</h1>"
        f"<p>{escape(info['description'])} "
        '<a href="openapi.json">openapi.json</a> describes the replies too.</p>'
        f"{key}{''.join(_route(*route, not index) for index, route in enumerate(routes))}"
        f"<script>{_SCRIPT}</script></html>"
    )


def _route(path: str, method: str, operation: Fields, is_open: bool) -> str:
    table = box = ""
    if "requestBody" in operation:
        content = operation["requestBody"]["content"]["application/json"]
        rows = "".join(_rows(content["schema"].get("anyOf", [content["schema"]])[0], ""))
        table = f"<table><tr><th>Field<th>Type<th>Meaning{rows}</table>"
        example = json.dumps(content["example"], indent=2, ensure_ascii=False)
        lines = min(example.count("\n") + 1, 24)
        box = f'<textarea rows="{lines}" aria-label="Request" spellcheck="false">{escape(example)}</textarea>'
    return (
        f"<details{' open' * is_open}><summary><code>{method.upper()} {escape(path)}</code> "
        f'{escape(operation["summary"])}</summary><div class="sides">{table}'
        f'<form data-path="{escape(path)}" data-method="{method}">{box}<button>Send</button>'
        '<pre aria-live="polite"></pre></form></div></details>'
    )


def _rows(schema: Fields, prefix: str) -> Iterator[str]:
    """Yields a table row for each property, and for those of the objects in a list."""
    for name, field in schema.get("properties", {}).items():
        kinds = [field["type"]] if isinstance(field["type"], str) else field["type"]
        shown = " or ".join(kind for kind in kinds if kind != "null") or "null"
        yield f"<tr><td><code>{escape(prefix + name)}</code><td>{shown}<td>{escape(field['description'])}"
        yield from _rows(field.get("items", {}), f"{prefix}{name}[].")
