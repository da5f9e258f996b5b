"""BERT, which includes the MiniLM and E5 models."""

from detext.pretrained.family import Family

BERT = Family(
    title="BERT",
    class_name="Bert",
    sizes={
        "tokens": "vocab_size",
        "width": "hidden_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "inner_width": "intermediate_size",
        "positions": "max_position_embeddings",
    },
    settings={
        "sides": "type_vocab_size",
        "activation": "hidden_act",
        "epsilon": "layer_norm_eps",
        "hidden_dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
    },
    defaults={"sides": 2},
    unused={"initializer_range": 0.02, "position_embedding_type": "absolute", "use_cache": True},
    prefix="bert.",
    outer={
        "words": "embeddings.word_embeddings",
        "positions": "embeddings.position_embeddings",
        "sides": "embeddings.token_type_embeddings",
        "norm": "embeddings.LayerNorm",
    },
    block={
        "query": "encoder.layer.{}.attention.self.query",
        "key": "encoder.layer.{}.attention.self.key",
        "value": "encoder.layer.{}.attention.self.value",
        "mix": "encoder.layer.{}.attention.output.dense",
        "expand": "encoder.layer.{}.intermediate.dense",
        "contract": "encoder.layer.{}.output.dense",
        "attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
        "output_norm": "encoder.layer.{}.output.LayerNorm",
    },
    head={"pooler": "bert.pooler.dense", "ranking_head": "classifier"},
    embeds_by_mean=False,
)
