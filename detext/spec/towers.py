"""The columns that a model encodes as vectors, by the side of the comparison that they are on."""

from typing import NamedTuple

from detext.args.composites import NetworkArgs
from detext.spec.model_spec import ModelSpec, uses_lexical, uses_vectors
from detext.spec.schema import Schema


class Group(NamedTuple):
    """The columns that describe a user, a query or a document."""

    name: str
    text: tuple[str, ...]
    ids: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.text) + len(self.ids)

    @property
    def key(self) -> str:
        """The name of the vectors of the group's fields."""
        return f"{self.name}_ftrs"

    @property
    def token_keys(self) -> list[str]:
        """The names of the token vectors of the group's text fields."""
        return [f"{self.name}_token_ftrs_{index}" for index in range(len(self.text))]


def groups(args: NetworkArgs, schema: Schema) -> tuple[Group, Group, Group]:
    """Returns the user, query and document groups. In a cross-encoder they hold no text columns."""

    def group(name: str, text: list[str], ids: list[str]) -> Group:
        return Group(name, () if args.bert_mode == "cross" else tuple(filter(None, text)), tuple(ids))

    return (
        group("user", schema.user_text, schema.user_ids),
        group("query", [schema.query], []),
        group("doc", schema.doc_text, schema.doc_ids),
    )


def signal_columns(spec: ModelSpec) -> list[str]:
    """Returns the columns that scoring still needs as strings after encoding, for its signals."""
    schema = spec.schema
    matched = schema.list_text + schema.matched if uses_lexical(spec.network, schema) else []
    return list(dict.fromkeys([*matched, *spec.vocabularies.categories]))


def why_unsplittable(spec: ModelSpec) -> str:
    """Returns the reason why queries and documents cannot be encoded separately; "" if they can.

    A model that only matches words can be split. It has no vectors, and passes on its `signal_columns`.
    """
    if spec.network.bert_mode == "cross":
        return (
            "A cross-encoder reads the query and the document together, so it cannot be split. "
            "Train with --bert_mode bi, or put a cheap model first with --first_pass_model_dir."
        )
    if not (uses_vectors(spec.network, spec.schema) or uses_lexical(spec.network, spec.schema)):
        return "This model encodes no text and no ids, so there is nothing to split."
    return ""
