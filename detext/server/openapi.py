"""Describes the routes in OpenAPI 3.1, with the served model's own columns and limits."""

from typing import Any

from detext.server import examples
from detext.server.fields import Fields
from detext.server.loaded_model import LoadedModel
from detext.version import VERSION

_REFUSALS = {
    "400": "The body is not JSON.",
    "401": "The key is missing or wrong.",
    "413": "The body is too large.",
    "415": "The body is compressed, and not as gzip.",
    "422": "A field is wrong, or passes a limit.",
    "429": "The queue is full. Retry-After says when to try again.",
}


def description(model: LoadedModel, needs_key: bool) -> Fields:
    """Returns the document of /openapi.json."""
    scoring = _ranking_routes(model) if model.schema.ranks else {"/predict": _predict(model)}
    paths = {path: {"post": operation} for path, operation in scoring.items()}
    paths["/health"] = {"get": _plain("Says which model is served.") | {"security": []}}
    paths["/info"] = {"get": _plain("Describes it, as Text Embeddings Inference does.") | {"security": []}}
    paths["/metrics"] = {"get": _plain("Gives metrics in Prometheus's format.")}
    message = _typed("string", "What is wrong, and what to do.")
    detail = _typed(["string", "array"], "The same. In a list, for /rerank's 422.")
    error = _json(_object({"message": message, "detail": detail}))
    return {
        "openapi": "3.1.0",
        "info": {"title": "DeText", "version": VERSION, "description": _summary(model)},
        "paths": paths,
        "security": [{"key": []}] if needs_key else [],
        "components": {
            "responses": {code: {"description": text, "content": error} for code, text in _REFUSALS.items()},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _summary(model: LoadedModel) -> str:
    limits, task = model.limits, model.schema.task.replace("_", " ")
    return (
        f"Model {model.version}, for {task}. A request may have {limits.max_body_bytes:,} bytes, "
        f"{limits.max_documents:,} documents or examples, "
        f"and texts of {limits.max_text_length:,} characters. The rerank routes cut longer ones."
    )


def _ranking_routes(model: LoadedModel) -> Fields:
    rerank = {"query": _query(model), "documents": _rerank_documents(model)} | _rerank_options(model)
    result = {"index": _typed("integer", "In the request."), "relevance_score": _relevance(model)}
    billing = {"usage": _typed("object", "The number of words, as tokens."), "meta": {"type": "object"}}
    reply = _object({"id": {"type": "string"}, "results": _list(_object(result)), **billing})
    request = _object(rerank, ["query"] * bool(model.schema.query) + ["documents"])
    example = examples.rerank_example(model, "documents")
    return {
        "/rank": _rank(model),
        "/v2/rerank": _operation("Reranks, as Cohere's second API does.", request, example, reply),
        "/v1/rerank": _operation("Reranks, as Jina's API and Cohere's first do.", request, example, reply),
        "/rerank": _texts_or_documents(model, request, reply),
    }


def _texts_or_documents(model: LoadedModel, with_documents: Fields, its_reply: Fields) -> Fields:
    own = {
        "query": _query(model),
        "texts": _rerank_documents(model),
        "raw_scores": _switch("Give the model's own scores."),
        "return_text": _switch("Give each text back."),
    }
    reply = _list(_object({"index": _typed("integer", "In the request."), "score": _relevance(model)}))
    return _operation(
        "Reranks texts, as Text Embeddings Inference does, or documents, as /v1/rerank does.",
        {"anyOf": [_object(own, ["texts"]), with_documents]},
        examples.rerank_example(model, "texts"),
        {"anyOf": [reply, its_reply]},
    )


def _rank(model: LoadedModel) -> Fields:
    options = _explain(model)
    if model.has_probabilities:
        options["probabilities"] = _switch("Add the probability that each document is relevant.")
    meaning = "Objects of the model's columns" + (", or keys of the catalogue." if model.catalogue else ".")
    own = {"query": _query(model), "documents": _documents(model, meaning)}
    request = _object(own | options | _columns(model, model.columns.of_list), _required(model))
    row = {
        "doc_id": _typed(["string", "number"], "The document's key, or else its index."),
        "score": _typed("number", "The model's own score."),
        "rank": _typed("integer", "From 1."),
    }
    unknown = {"unknown_key": _typed("boolean", "Present if the catalogue lacks the key.")}
    reply = _object({"results": _list(_object(row | unknown, [*row]))})
    summary = "Ranks documents that have the model's own columns."
    return _operation(summary, request, examples.own_example(model), reply) | _in_url(options)


def _required(model: LoadedModel) -> list[str]:
    return [*["query"] * bool(model.schema.query), "documents", *model.columns.of_list]


def _predict(model: LoadedModel) -> Fields:
    example = _object(_columns(model, examples.example_columns(model)), [])
    example["type"] = ["object", "string"] if len(model.schema.text) == 1 else "object"
    given = _list(example) | {"maxItems": model.limits.max_documents, "description": "What to classify."}
    row = {
        "uid": _typed(["string", "number"], "The example's uid, or else its index."),
        "label": {"description": "The predicted class or, for multilabel, the classes."},
        "probabilities": _list({"type": "number"}),
    }
    reply = _object({"results": _list(_object(row)), "classes": _list({"type": "string"})})
    request = _object({"examples": given} | _explain(model), ["examples"])
    operation = _operation("Classifies examples.", request, examples.own_example(model), reply)
    return operation | _in_url(_explain(model))


def _rerank_documents(model: LoadedModel) -> Fields:
    texts = model.columns.texts
    forms = [f"Texts, which are read as {texts[0]}"] if texts else []
    forms += ["keys of the catalogue"] * bool(model.catalogue) + ["objects of the model's columns."]
    meaning = "; or ".join(forms)
    return _documents(model, meaning[0].upper() + meaning[1:])


def _rerank_options(model: LoadedModel) -> Fields:
    return {
        "model": _typed(["string", "null"], "Any name."),
        "top_n": _typed(["integer", "null"], "How many results to give. Default, or 0: all.")
        | {"minimum": 0},
        "return_documents": _switch("Give each document back."),
        "rank_fields": _typed(["array", "null"], "Read only these fields.") | {"items": {"type": "string"}},
        "max_tokens_per_doc": _typed(["integer", "null"], "Read only this many words of each text."),
    } | _columns(model, model.columns.of_list)


def _documents(model: LoadedModel, meaning: str) -> Fields:
    key = {model.columns.key: _typed(["string", "number"], "key")}
    document = {
        "type": ["object", "string", "number"],
        "properties": key | _columns(model, model.columns.of_document),
    }
    return _list(document) | {"maxItems": model.limits.max_documents, "description": meaning}


def _columns(model: LoadedModel, names: list[str]) -> Fields:
    return {name: examples.column_schema(model.schema, name) for name in names}


def _query(model: LoadedModel) -> Fields:
    if not model.schema.query:
        return _typed("null", "This model reads no query.")
    return _typed("string", "The query.")


def _relevance(model: LoadedModel) -> Fields:
    meaning = "The calibrated probability of relevance" if model.spec.calibration else "The score's sigmoid"
    return _typed("number", f"{meaning}, from 0 to 1.")


def _explain(model: LoadedModel) -> Fields:
    meaning = f"Add each column's contribution to each score, for up to {model.most_explained:,} at a time."
    return {"explain": _switch(meaning)} if model.most_explained else {}


def _in_url(options: Fields) -> Fields:
    return {"parameters": [{"name": name, "in": "query", "schema": {"type": "boolean"}} for name in options]}


def _operation(summary: str, request: Fields, example: Fields, reply: Fields) -> Fields:
    refusals = {code: {"$ref": f"#/components/responses/{code}"} for code in _REFUSALS}
    return {
        "summary": summary,
        "requestBody": {"required": True, "content": _json(request, example=example)},
        "responses": {"200": {"description": "The results.", "content": _json(reply)}, **refusals},
    }


def _plain(summary: str) -> Fields:
    return {"summary": summary, "responses": {"200": {"description": "The server is up."}}}


def _json(schema: Fields, **more: Any) -> Fields:
    return {"application/json": {"schema": schema, **more}}


def _object(properties: Fields, required: list[str] | None = None) -> Fields:
    """Returns an object's schema. By default, all its properties are required."""
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties] if required is None else required,
    }


def _list(item: Fields) -> Fields:
    return {"type": "array", "items": item}


def _typed(kind: str | list[str], meaning: str) -> Fields:
    return {"type": kind, "description": meaning}


def _switch(meaning: str) -> Fields:
    return _typed(["boolean", "null"], meaning)
