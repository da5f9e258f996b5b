"""What transformers and sentence-transformers compute, for benchmarks/pretrained.py.

python reference_outputs.py states|scores MODEL INPUT.json OUTPUT.npz
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from with_torch import MAX_LENGTH, Lists, pairs_of


def states(name: str, texts: list[str]) -> dict[str, Any]:
    """The token ids [T] and the last hidden states [T, D] of all the texts."""
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(name),
        transformers.AutoModel.from_pretrained(name),
    )
    inputs = [tokenizer(text, truncation=True, max_length=MAX_LENGTH, return_tensors="pt") for text in texts]
    with torch.no_grad():
        found = torch.cat([model(**one).last_hidden_state[0] for one in inputs])
    return {"ids": torch.cat([one["input_ids"][0] for one in inputs]), "states": found}


def scores(name: str, lists: Lists) -> dict[str, Any]:
    """Each pair's score or cosine, with the model's own settings."""
    if "Classification" in transformers.AutoConfig.from_pretrained(name).architectures[0]:
        return {"scores": CrossEncoder(name).predict(pairs_of(lists))}
    model = SentenceTransformer(name)
    queries = model.encode_query([one["query"] for one in lists])
    documents = model.encode_document([text for one in lists for text in one["doc_text"]])
    owners = np.repeat(np.arange(len(lists)), [len(one["doc_text"]) for one in lists])
    return {"scores": model.similarity_pairwise(queries[owners], documents)}


if __name__ == "__main__":
    work, name, given, output = sys.argv[1:]
    np.savez(output, **{"states": states, "scores": scores}[work](name, json.loads(Path(given).read_text())))
