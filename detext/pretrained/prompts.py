"""Finds the prefixes that a model expects before a query and before a document."""

import re

from detext import storage
from detext.pretrained.hub import HubModel
from detext.pretrained.sentence_settings import general_settings

_E5_PREFIXES = ("query: ", "passage: ")
# "run-e5" may be anything's fifth epoch, and an "instruct" model wants a task's description instead.
_E5_NAME = re.compile(r"(?!.*instruct)(e5([-_.]|$)|(.*[-_.])?m?e5[-_](small|base|large))", re.IGNORECASE)


def prompts_of(model: HubModel, is_cross: bool) -> tuple[str, str]:
    """Returns the query's prefix and the document's."""
    settings = general_settings(model)
    prompts = settings.get("prompts") or {}
    if not isinstance(prompts, dict):
        raise model.error("its prompts must be a JSON object. Fetch or save it again.")

    def first_of(*names: str) -> str:
        return next((str(prompts[name] or "") for name in names if name in prompts), "")

    if is_cross:
        return first_of(str(settings.get("default_prompt_name"))), ""
    found = first_of("query"), first_of("document", "passage", "corpus")
    # sentence-transformers saves empty prompts by itself, and its version beside them. Others are meant.
    are_declared = any(found) or (prompts and "__version__" not in settings)
    return _E5_PREFIXES if not are_declared and _is_e5(model) else found


def _is_e5(model: HubModel) -> bool:
    """E5's settings do not name its prefixes. So it is known by its name, or a copy of it by its card."""
    names = (model.name, str(model.config.get("_name_or_path")))
    if any(_E5_NAME.match(_last_part(name)) for name in names):
        return True
    card = storage.read_bytes(model.required("README.md")) if model.has_in_folder("README.md") else b""
    return all(re.search(f"[\"']{prefix}".encode(), card) for prefix in _E5_PREFIXES)


def _last_part(name: str) -> str:
    """Returns the name of a model or folder. In Hugging Face's cache, that comes before its commit."""
    return re.split(r"[/\\]|--", re.sub(r"([/\\]snapshots[/\\]\w+)?[/\\]*$", "", name))[-1]
