"""Tiny random checkpoints of each family, saved by transformers and sentence-transformers."""

import collections
import json
import shutil

import tokenizers
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    LayerNorm,
    Normalize,
    Pooling,
    Transformer,
)

# A wide initial range and shaken biases and norms, so that no misplaced weight goes unnoticed.
COMMON = {"max_position_embeddings": 150, "initializer_range": 0.3}
DISTILLED = {"dim": 16, "n_layers": 2, "n_heads": 4, "hidden_dim": 24, **COMMON}
BERT = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    **COMMON,
}
ROBERTA = BERT | {"type_vocab_size": 1, "layer_norm_eps": 1e-5}
MODERN = BERT | {"num_hidden_layers": 4, "local_attention": 8, "pad_token_id": 1}
MARKERS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
ONE = {"num_labels": 1}
FILES = {
    "general": "config_sentence_transformers.json",
    "encoder": "sentence_bert_config.json",
    "tokenizer": "tokenizer_config.json",
    "pieces": "tokenizer.json",
}


def shaken(model):
    for parameter in model.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    return model


def save_tiny_models(folder, vocabulary, texts):
    def save(name, kind, config, tokenizer, dtype=torch.float32, **saving):
        kind = getattr(transformers, kind)
        model = shaken(kind(kind.config_class(vocab_size=len(tokenizer), **config)))
        model.to(dtype).save_pretrained(folder / name, **saving)
        tokenizer.save_pretrained(folder / name)

    save_berts(save, {token: index for index, token in enumerate(vocabulary)})
    save_other_families(save, vocabulary, texts)
    save_sentence_models(folder)
    save_settings(folder)


def save_berts(save, ids):
    uncased, cased = (
        transformers.DistilBertTokenizer(ids),
        transformers.BertTokenizer(ids, do_lower_case=False),
    )
    save("distilled", "DistilBertForMaskedLM", DISTILLED, uncased)
    save("distilled_ranker", "DistilBertForSequenceClassification", DISTILLED | ONE, uncased)
    labels = {"id2label": {0: "entailment", 1: "not_entailment"}}
    save("distilled_positive_first", "DistilBertForSequenceClassification", DISTILLED | labels, uncased)
    save("two_labels", "BertForSequenceClassification", BERT | {"num_labels": 2}, cased)
    save("bert_ranker", "BertForSequenceClassification", BERT | ONE, cased)
    save("three_labels", "BertForSequenceClassification", BERT | {"num_labels": 3}, cased)
    save("sharded", "BertModel", BERT | {"hidden_act": "gelu_new"}, cased, max_shard_size="8KB")
    extended = transformers.BertTokenizer(ids)
    extended.add_tokens(["covid", "glacier"])
    extended.add_special_tokens({"extra_special_tokens": ["[E1]"]})
    save("added_tokens", "BertModel", BERT, extended)


def save_other_families(save, vocabulary, texts):
    trained = tokenizers.ByteLevelBPETokenizer()
    trained.train_from_iterator(texts, vocab_size=300, special_tokens=MARKERS, show_progress=False)
    pieces = json.loads(trained.to_str())["model"]
    roberta = transformers.RobertaTokenizer(pieces["vocab"], list(map(tuple, pieces["merges"])))
    counts = collections.Counter([*"".join(texts[:-2]).replace(" ", "▁"), "▁ice", "▁the", "ice", "er"])
    scored = [(token, 0.0) for token in MARKERS] + [(piece, -3 - 1 / n) for piece, n in counts.items()]
    mpnet = transformers.MPNetTokenizer({token: index for index, token in enumerate(MARKERS + vocabulary)})
    modern = modern_tokenizer(trained)
    for name, kind, config, tokenizer in (
        ("roberta", "Roberta", ROBERTA, roberta),
        ("xlm", "XLMRoberta", ROBERTA, transformers.XLMRobertaTokenizer(scored)),
        ("mpnet", "MPNet", BERT, mpnet),
        ("modern", "ModernBert", MODERN, modern),
    ):
        save(name, f"{kind}ForMaskedLM", config, tokenizer)
        save(f"{name}_ranker", f"{kind}ForSequenceClassification", config | ONE, tokenizer)
    biases = dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias", "classifier_bias"], True)
    others = {"classifier_pooling": "mean", "hidden_activation": "silu", "local_rope_theta": 50.0}
    save("modern_biased", "ModernBertModel", MODERN | biases | others, modern)
    for name in ("float16", "bfloat16"):
        save(name, "RobertaModel", ROBERTA, roberta, getattr(torch, name), max_shard_size="8KB")


def modern_tokenizer(trained):
    """Like ModernBERT's: it composes accents, has a token for two spaces, and one separator in a pair."""
    tokenizer = tokenizers.Tokenizer.from_str(trained.to_str())
    tokenizer.normalizer = tokenizers.normalizers.NFC()
    tokenizer.add_tokens(["  "])
    markers = [("<s>", 0), ("</s>", 2)]
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B </s>", markers
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", sep_token="</s>"
    )


def save_sentence_models(folder):
    def save(name, base, *modules, kind=SentenceTransformer, **options):
        modules = [Transformer(str(folder / base)), *map(shaken, modules)]
        kind(modules=modules, device="cpu", **options).save(str(folder / name))

    for mode in ("mean", "cls", "max"):
        save(mode, "sharded", Pooling(16, mode), Normalize())
    save("all_poolings", "xlm", Pooling(16, Pooling.POOLING_MODES[::-1]))
    # As older releases saved a model that lowers the text in front of a cased tokenizer.
    for name in ("cls", "all_poolings"):
        (folder / name / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    last = Dense(12, 8, bias=False, activation_function=None)
    save("dense", "mpnet", Pooling(16), Dense(16, 12), Normalize(), LayerNorm(12), last, Normalize())
    prompts = {"query": "query: ", "document": "a passage: "}
    save("prompts", "roberta", Pooling(16), prompts=prompts)
    save(
        "unpooled_prompts",
        "modern",
        Pooling(16, Pooling.POOLING_MODES, include_prompt=False),
        prompts=prompts,
    )
    scorer = Dense(16, 1, activation_function=None, module_output_name="scores")
    head = [Pooling(16, "cls"), Dense(16, 16, False, torch.nn.GELU()), LayerNorm(16), scorer]
    save("modular_ranker", "modern", *head, kind=CrossEncoder)
    prompted = CrossEncoder(str(folder / "xlm_ranker"), prompts={"ask": "ice? "}, default_prompt_name="ask")
    prompted.save(str(folder / "prompted_ranker"))


def save_settings(folder):
    """Copies of the other models, each with some of the settings that sentence-transformers reads."""

    def save(name, base, **files):
        shutil.copytree(folder / base, folder / name)
        for key, changes in files.items():
            path = folder / name / FILES[key]
            path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    for name in ("dot", "euclidean", "manhattan"):
        save(name, "prompts", general={"similarity_fn_name": name}, encoder={"max_seq_length": 100})
        save(f"unit_{name}", "mean", general={"similarity_fn_name": name})
    save("truncated", "dense", general={"truncate_dim": 3}, encoder={"max_seq_length": 100})
    save("truncated_dot", "mean", general={"truncate_dim": 5, "similarity_fn_name": "dot"})
    save("short", "mean", encoder={"max_seq_length": 12})
    (folder / "short" / FILES["encoder"]).rename(folder / "short/sentence_roberta_config.json")
    save(
        "short_queries", "prompts", encoder={"query_length": 11, "document_length": 40, "max_seq_length": 20}
    )
    save("short_documents", "mean", encoder={"document_length": 7}, tokenizer={"model_max_length": 30})
    save("ends", "unpooled_prompts", tokenizer={"truncation_side": "left", "model_max_length": 24})
    cutting = {"direction": "Left", "max_length": 9, "strategy": "LongestFirst", "stride": 0}
    save(
        "ends_ranker", "distilled_ranker", pieces={"truncation": cutting}, tokenizer={"model_max_length": 16}
    )
    save("default_prompt", "mean", general={"prompts": {"query": "ice "}, "default_prompt_name": "query"})
    save("spaced_ranker", "roberta_ranker", tokenizer={"add_prefix_space": True, "model_max_length": 40})
    save("untyped_ranker", "bert_ranker", tokenizer={"model_input_names": ["input_ids", "attention_mask"]})
    save("generic_ranker", "bert_ranker", tokenizer={"tokenizer_class": "PreTrainedTokenizerFast"})
    save("bare", "sharded")
