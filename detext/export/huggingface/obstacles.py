"""Finds the parts of a model that a Hugging Face folder cannot hold."""

import shlex
from collections.abc import Iterator

from detext.errors import DetextError, brief
from detext.spec.model_spec import ModelSpec


def refuse_unless_it_fits(spec: ModelSpec, origin: str) -> None:
    """Raises an error that names each part that would be lost, and the flags that leave it out."""
    if not spec.schema.ranks:
        raise DetextError(f"{origin} is a classifier, and only rankers are written in this format.")
    obstacles = [f"\n  - {part}: {remedy}" for has_it, part, remedy in _parts(spec) if has_it]
    if obstacles:
        raise DetextError(
            f"Hugging Face's format holds a transformer that scores one query and one text, and {origin} "
            f"has more. Nothing was written. To train a model without these parts:{''.join(obstacles)}"
        )


def _parts(spec: ModelSpec) -> Iterator[tuple[object, str, str]]:
    """Yields (whether the model has it, the part, the remedy) for each part."""
    args, schema, is_cross = spec.args, spec.schema, spec.args.bert_mode == "cross"
    yield (
        not spec.transformer,
        "a text encoder that is no transformer" if schema.text else "no text",
        "give --ftr_ext bert and --bert_hub_url",
    )
    others = [*schema.user_text, *schema.doc_text[1:], *schema.ids, *schema.dense, *schema.all_sparse]
    text = shlex.quote(schema.doc_text[0]) if schema.doc_text else "COLUMN"
    yield (
        others,
        f"the columns {brief(others)}",
        f"give --doc_text_column_names {text}, and no other flag that names or adds features",
    )
    yield not schema.query, "no query", "give --query_column_name"
    yield args.trees, "boosted trees", "give --notrees"
    yield any(args.num_hidden), "hidden layers on top", "give --num_hidden 0"
    # A cross-encoder's interactions other than lexical are those of its ids.
    extra = [name for name in args.emb_sim_func if (name == "lexical" if is_cross else name != "inner")]
    yield extra, f"the interactions {', '.join(extra)}", "leave out --emb_sim_func"
    yield args.add_doc_projection and not is_cross, "a projection", "leave out --add_doc_projection"
    yield schema.task_id and len(schema.task_ids) > 1, "a head for each task", "give --task_id_column_name ''"
    yield is_cross and args.doc_prefix, "a cross-encoder's document prefix", "give --doc_prefix ''"
