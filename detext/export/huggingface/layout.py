"""The files of a Hugging Face model, other than its card."""

import dataclasses
import json
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from detext.errors import DetextError
from detext.export.huggingface.config import IDENTITY, exported_config
from detext.pretrained import sentence_modules
from detext.pretrained.configs import architecture_of, config_of
from detext.pretrained.sentence_settings import ENCODER_SETTINGS, SETTINGS
from detext.pretrained.weight_names import encoder_links, stage_links, their_tensors
from detext.registry import MODEL_FAMILIES
from detext.spec.library_tokenizer import library_tokenizer
from detext.spec.model_spec import COSINE_SCALE, ModelSpec
from detext.spec.transformer import COSINE, RANKING_HEAD, Stage, TransformerSpec
from detext.spec.weights import ENCODER, Weights

Files = dict[str, bytes]

CONFIG = "config.json"
_SPECIAL = {"pad": ("[PAD]", "<pad>"), "unk": ("[UNK]", "<unk>"), "mask": ("[MASK]", "<mask>")}


class Folded(NamedTuple):
    """A model whose linear head has been folded into its transformer."""

    spec: ModelSpec
    shape: TransformerSpec  # A cross-encoder's last stage gives its score.
    weights: Weights
    scale: float = 1.0  # A bi-encoder's score is its similarity × scale + offset.
    offset: float = 0.0

    @property
    def is_cross(self) -> bool:
        return self.spec.args.bert_mode == "cross"

    @property
    def needs_modules(self) -> bool:
        """Whether it is more than the family's own model for sequence classification."""
        usual = architecture_of(config_of(self.shape), "")
        has_usual_head = (usual.pooling, usual.stages) == (self.shape.pooling, self.shape.stages[:-1])
        return not (self.is_cross and has_usual_head)


def folded(spec: ModelSpec, weights: Weights) -> Folded:
    """Adds the head that training put beside the pretrained score to that score's own weights."""
    assert spec.transformer
    shape, head = spec.transformer, {name: weights[f"heads/0/last/{name}"] for name in ("kernel", "bias")}
    if spec.args.bert_mode == "cross":
        names = {name: f"{ENCODER}{RANKING_HEAD}/{name}" for name in head}
        summed = {stored: head[name] + weights.get(stored, 0) for name, stored in names.items()}
        stages = [*shape.stages, Stage(RANKING_HEAD, "dense", 1)]
        return Folded(spec, dataclasses.replace(shape, stages=stages), weights | summed)
    scale = head["kernel"].item() + COSINE_SCALE * bool(spec.args.bert_hub_url)
    if scale <= 0:
        raise DetextError("This model puts the least similar first. Train it from a --bert_hub_url.")
    if shape.similarity != COSINE:
        return Folded(spec, shape, weights, scale / COSINE_SCALE, head["bias"].item())
    stages = [*shape.stages, Stage("", "unit", shape.widths[-1])]
    return Folded(spec, dataclasses.replace(shape, stages=stages), weights, scale, head["bias"].item())


def model_files(model: Folded) -> Files:
    """Returns the files by path. config.json comes last, since nothing loads without it."""
    shape, family = model.shape, MODEL_FAMILIES[model.shape.family]
    files, token_ids = _tokenizer_files(model)
    tensors = their_tensors(model.weights, encoder_links(shape))
    files[ENCODER_SETTINGS] = _json(_encoder_settings(model))
    if model.needs_modules:
        files |= _module_files(model)
        if family.has_bare_pooler:  # Nothing reads it, but transformers warns if it is missing.
            tensors["pooler.dense.weight"] = np.eye(shape.width, dtype=np.float32)
            tensors["pooler.dense.bias"] = np.zeros(shape.width, np.float32)
    else:
        tensors = {family.prefix + name: values for name, values in tensors.items()}
        for stage in shape.stages:
            tensors |= their_tensors(model.weights, stage_links(stage, shape.width, family.head[stage.name]))
        if model.spec.args.query_prefix:  # sentence-transformers reads prompts only beside modules.json.
            files |= _listing(model, [])
    config = exported_config(shape, token_ids, has_head=not model.needs_modules)
    return files | {"model.safetensors": _safetensors(tensors), CONFIG: _json(config)}


def _encoder_settings(model: Folded) -> dict[str, Any]:
    """Returns sentence_bert_config.json, from which servers take the length even without modules."""
    shape = model.shape
    others = {
        "query_length": shape.query_length,
        "document_length": shape.document_length,
        "transformer_task": "" if model.needs_modules else "sequence-classification",
    }
    # The tokenizer does any lowering. vLLM ignores the file unless it has both keys.
    settings = {"max_seq_length": model.spec.args.max_len, "do_lower_case": False}
    return settings | {key: value for key, value in others.items() if value}


def _tokenizer_files(model: Folded) -> tuple[Files, dict[str, Any]]:
    """Returns the tokenizer's files, and the keys of config.json that name its special tokens."""
    known, padding = model.spec.vocabularies, model.shape.padding_id
    assert known.tokenizer
    tokenizer, options = library_tokenizer(known.tokens, known.tokenizer), known.tokenizer.options
    added = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    special = {"cls": options["start"], "sep": options["end"], "pad": options["end"]}
    special |= {role: name for role, names in _SPECIAL.items() for name in names if name in added}
    special |= {} if padding is None else {"pad": known.tokens[padding]}
    has_types = model.shape.sides > 1 and any(side for _, side in known.tokenizer.template(known.tokens))
    settings = {
        # A family's own class would replace parts of tokenizer.json with its usual ones.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": model.spec.args.max_len,
        "model_input_names": ["input_ids", *["token_type_ids"] * has_types, "attention_mask"],
        "truncation_side": "left" if model.shape.keeps_end else "right",
        **{f"{role}_token": name for role, name in special.items()},
    }
    roles = {"pad": "pad", "bos": "cls", "eos": "sep", "cls": "cls", "sep": "sep"}
    ids = {f"{key}_token_id": tokenizer.token_to_id(special[role]) for key, role in roles.items()}
    return {"tokenizer.json": tokenizer.to_str().encode(), "tokenizer_config.json": _json(settings)}, ids


def _module_files(model: Folded) -> Files:
    """Returns the files of sentence-transformers' modules: the pooling, and one for each stage."""
    shape, modes = model.shape, model.shape.pooling
    switches = {key: mode in modes for mode, key in sentence_modules.POOLING_KEYS.items()}
    is_in_order = modes == [mode for mode in sentence_modules.POOLING_KEYS if mode in modes]
    pooling: dict[str, Any] = switches if is_in_order else {"pooling_mode": modes}
    pooling |= {"word_embedding_dimension": shape.width, "include_prompt": not shape.unpooled}
    files, classes = {f"1_Pooling/{CONFIG}": _json(pooling)}, ["Pooling"]
    for stage, inputs in zip(shape.stages, shape.widths, strict=False):
        name, layer = sentence_modules.STAGE_MODULES[stage.kind]
        classes.append(name)
        if tensors := their_tensors(model.weights, stage_links(stage, inputs, layer)):
            folder = f"{len(classes)}_{name}"
            files[f"{folder}/{CONFIG}"] = _json(_stage_config(stage, inputs))
            files[f"{folder}/model.safetensors"] = _safetensors(tensors)
    return files | _listing(model, classes)


def _stage_config(stage: Stage, inputs: int) -> dict[str, Any]:
    if stage.kind == "norm":
        return {"dimension": inputs}
    activation = sentence_modules.TORCH_ACTIVATIONS[stage.activation]
    config = {"in_features": inputs, "out_features": stage.width, "bias": stage.has_bias}
    output = {"module_output_name": "scores"} if stage.name == RANKING_HEAD else {}
    return config | {"activation_function": activation} | output


def _listing(model: Folded, classes: list[str]) -> Files:
    """Returns the files that list the modules after the transformer, and the model's prompts."""
    args = model.spec.args
    modules = [
        {
            "idx": number,
            "name": str(number),
            "path": f"{number}_{name}" if number else "",
            "type": f"sentence_transformers.models.{name}",
        }
        for number, name in enumerate(["Transformer", *classes])
    ]
    prompts = {"query": args.query_prefix or "", "document": args.doc_prefix or ""}
    settings: dict[str, Any] = {
        "model_type": "SentenceTransformer",
        "similarity_fn_name": model.shape.similarity,
    }
    if model.is_cross:
        default = "query" if args.query_prefix else None
        settings = {"model_type": "CrossEncoder", "activation_fn": IDENTITY, "default_prompt_name": default}
    return {"modules.json": _json(modules), SETTINGS: _json(settings | {"prompts": prompts})}


def _safetensors(tensors: Weights) -> bytes:
    return safetensors.numpy.save(tensors, {"format": "pt"})


def _json(content: Any) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"
