"""/openapi.json and /docs."""

import jsonschema
import openapi_spec_validator
import pytest

from test.server.servers import KEY

pytestmark = pytest.mark.xdist_group("server")


def schema_of(part):
    return part["content"]["application/json"]["schema"]


@pytest.mark.parametrize("name", ["plain", "catalogue", "calibrated", "sparse", "classifier"])
def test_each_example_works_and_fits_the_description(name, request):
    server = request.getfixturevalue(name)
    paths = server.client.get("/openapi.json").json()["paths"]
    operations = {path: methods["post"] for path, methods in paths.items() if "post" in methods}
    ranking = {"/rank", "/rerank", "/v1/rerank", "/v2/rerank"}
    assert set(operations) == ({"/predict"} if name == "classifier" else ranking)
    for path, operation in operations.items():
        example = operation["requestBody"]["content"]["application/json"]["example"]
        jsonschema.Draft202012Validator(schema_of(operation["requestBody"])).validate(example)
        reply = server.post(path, example)
        jsonschema.Draft202012Validator(schema_of(operation["responses"]["200"])).validate(reply)


def test_the_description_is_openapi_and_has_the_models_columns(catalogue, classifier):
    description = catalogue.client.get("/openapi.json").json()
    for one in (description, classifier.client.get("/openapi.json").json()):
        openapi_spec_validator.OpenAPIV31SpecValidator(one).validate()
    fields = schema_of(description["paths"]["/rank"]["post"]["requestBody"])["properties"]
    assert list(fields) == ["query", "documents", "explain", "probabilities", "day", "taste"]
    kinds = {name: one["type"][0] for name, one in fields["documents"]["items"]["properties"].items()}
    strings = dict.fromkeys(["doc_id", "title", "colour", "made"], "string")
    assert kinds == strings | {"tags": "array", "price": "number", "look": "array"}


def test_a_key_is_described_but_not_shown(plain):
    assert plain.client.get("/openapi.json").json()["security"] == [{"key": []}]
    assert KEY not in plain.client.get("/docs").text + plain.log
