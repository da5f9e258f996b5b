"""The reference for our BERT. Another environment runs it: python torch_oracle.py FOLDER.

FOLDER/job.json holds the texts and names the models. The script makes tiny random models in FOLDER,
and writes what transformers and sentence-transformers compute with each model to FOLDER/answers.json.
"""

import json
import sys
from pathlib import Path

import sentence_transformers
import torch
import transformers
from sentence_transformers.sentence_transformer.modules import Normalize, Pooling, Transformer

# A wide initial range and shaken biases and norms, so that no misplaced weight goes unnoticed.
COMMON = {"max_position_embeddings": 64, "initializer_range": 0.3}
DISTILLED = {"dim": 16, "n_layers": 2, "n_heads": 4, "hidden_dim": 24, **COMMON}
BERT = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    **COMMON,
}


def save_tiny_models(folder, vocabulary):
    def save(name, kind, config, tokenizer, **saving):
        model = kind(kind.config_class(vocab_size=len(vocabulary), **config))
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        model.save_pretrained(folder / name, **saving)
        tokenizer.save_pretrained(folder / name)

    ids = {token: index for index, token in enumerate(vocabulary)}
    uncased, cased = (
        transformers.DistilBertTokenizer(ids),
        transformers.BertTokenizer(ids, do_lower_case=False),
    )
    save("distilled", transformers.DistilBertForMaskedLM, DISTILLED, uncased)
    ranker = transformers.DistilBertForSequenceClassification
    save("distilled_ranker", ranker, DISTILLED | {"num_labels": 1}, uncased)
    labels = {"id2label": {0: "entailment", 1: "not_entailment"}}
    save("distilled_positive_first", ranker, DISTILLED | labels, uncased)
    save("two_labels", transformers.BertForSequenceClassification, BERT | {"num_labels": 2}, cased)
    save("three_labels", transformers.BertForSequenceClassification, BERT | {"num_labels": 3}, cased)
    save("sharded", transformers.BertModel, BERT | {"hidden_act": "gelu_new"}, cased, max_shard_size="8KB")
    for mode in ("mean", "cls", "max"):
        modules = [Transformer(str(folder / "sharded")), Pooling(16, mode), Normalize()]
        sentence_transformers.SentenceTransformer(modules=modules, device="cpu").save(str(folder / mode))
    # As older releases saved a model that lowers the text in front of a cased tokenizer.
    (folder / "cls" / "sentence_bert_config.json").write_text('{"do_lower_case": true}')


def tokenize(name, max_len, *texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return tokenizer(*texts, padding=True, truncation=True, max_length=max_len, return_tensors="pt")


def pooled(name, job):
    output = transformers.AutoModel.from_pretrained(name)(**tokenize(name, job["max_len"], job["texts"]))
    return output["pooler_output"] if "pooler_output" in output else output.last_hidden_state[:, 0]


def sentences(name, job):
    model = sentence_transformers.SentenceTransformer(name, device="cpu")
    model.max_seq_length = job["max_len"]
    return model.encode(job["texts"], normalize_embeddings=True)


def pairs(name, job):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    queries, docs = zip(*[(query, doc) for query in job["texts"] for doc in job["texts"]], strict=True)
    logits = model(**tokenize(name, job["max_len"], list(queries), list(docs))).logits
    if logits.shape[1] == 1:
        return logits[:, 0]
    positive = 0 if name.endswith("positive_first") else 1
    return torch.logit(logits.double().softmax(1)[:, positive])


def main(folder):
    job = json.loads((folder / "job.json").read_text())
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    save_tiny_models(folder, job["vocabulary"])
    readers = {"pooled": pooled, "sentences": sentences, "pairs": pairs}
    answers = {
        name: readers[reader](name if "/" in name else str(folder / name), job).tolist()
        for name, reader in job["models"].items()
    }
    (folder / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
