"""The reference for our transformers. Another environment runs it: python torch_oracle.py FOLDER.

FOLDER/job.json holds the texts and names the models. Given a vocabulary, the script first makes tiny
random models in FOLDER. It writes what transformers and sentence-transformers compute to answers.json.
"""

import json
import sys
from pathlib import Path

import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from torch_models import save_tiny_models


def tokenize(name, max_len, *texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return tokenizer(*texts, padding=True, truncation=True, max_length=max_len, return_tensors="pt")


def pooled(name, job):
    output = transformers.AutoModel.from_pretrained(name)(**tokenize(name, job["max_len"], job["texts"]))
    return output["pooler_output"] if "pooler_output" in output else output.last_hidden_state[:, 0]


def states(name, job):
    inputs = tokenize(name, job["max_len"], job["texts"])
    masks = inputs["attention_mask"].bool()

    def unpadded(rows):
        return [row[mask].tolist() for row, mask in zip(rows, masks, strict=True)]

    def last_states(**changes):
        model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, **changes)
        return unpadded(model(**inputs).last_hidden_state)

    first = {"layer_types": ["full_attention"]} if "modern" in Path(name).name else {}
    return {
        "ids": unpadded(inputs["input_ids"]),
        "states": last_states(),
        "one_layer": last_states(num_hidden_layers=1, **first),
    }


def sentences(name, job):
    model = SentenceTransformer(name, device="cpu")
    model.max_seq_length = job["max_len"]
    sides = (model.encode_query, model.encode_document)
    return [encode(job["texts"], normalize_embeddings=True).tolist() for encode in sides]


def all_pairs(job):
    return [(query, doc) for query in job["texts"] for doc in job["texts"]]


def cross_encoder(name, job):
    model = CrossEncoder(name, device="cpu", max_length=job["max_len"])
    return model.predict(all_pairs(job), activation_fn=torch.nn.Identity())


def as_it_is(name, job):
    """Scores every pair with no option of ours. A cross-encoder's activation keeps the order."""
    if name.endswith("ranker"):
        return CrossEncoder(name, device="cpu").predict(all_pairs(job), activation_fn=torch.nn.Identity())
    return similarities(SentenceTransformer(name, device="cpu"), job["texts"])


def similarities(model, texts):
    return model.similarity(model.encode_query(texts), model.encode_document(texts)).ravel()


def exported(name, job):
    """Runs the code on the model's card, with no option of ours, and scores every pair with its model."""
    code = Path(name, "README.md").read_text().split("```python")[1].split("```")[0]
    exec(code.replace("path/to/this/folder", name), found := {})
    model, texts = found["model"], job["texts"]
    kind = getattr(transformers, json.loads(Path(name, "config.json").read_text())["architectures"][0])
    loading = kind.from_pretrained(name, output_loading_info=True)[1]
    assert not any(loading.values()), (name, loading)
    if isinstance(model, CrossEncoder):
        return model.predict(all_pairs(job))
    return similarities(model, texts)


def pairs(name, job):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    queries, docs = zip(*all_pairs(job), strict=True)
    logits = model(**tokenize(name, job["max_len"], list(queries), list(docs))).logits
    if logits.shape[1] == 1:
        return logits[:, 0]
    positive = 0 if name.endswith("positive_first") else 1
    return torch.logit(logits.double().softmax(1)[:, positive])


def main(folder):
    job = json.loads((folder / "job.json").read_text())
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    if job["vocabulary"]:
        save_tiny_models(folder, job["vocabulary"], job["texts"])
    readers = {
        one.__name__: one for one in (pooled, states, sentences, pairs, cross_encoder, as_it_is, exported)
    }
    answers = {
        name: readers[reader](name if "/" in name else str(folder / name), job)
        for name, reader in job["models"].items()
    }
    (folder / "answers.json").write_text(json.dumps(answers, default=lambda array: array.tolist()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
