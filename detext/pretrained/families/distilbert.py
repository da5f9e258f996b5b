"""DistilBERT: BERT's layers under other names, without token types."""

from detext.pretrained.family import Family

DISTILBERT = Family(
    title="DistilBERT",
    sizes={
        "tokens": "vocab_size",
        "width": "dim",
        "layers": "n_layers",
        "heads": "n_heads",
        "inner_width": "hidden_dim",
        "positions": "max_position_embeddings",
    },
    settings={
        "activation": "activation",
        "epsilon": "layer_norm_eps",
        "hidden_dropout": "dropout",
        "attention_dropout": "attention_dropout",
    },
    defaults={
        "sides": 0,
        "activation": "gelu",
        "epsilon": 1e-12,
        "hidden_dropout": 0.1,
        "attention_dropout": 0.1,
    },
    prefix="distilbert.",
    embeddings={
        "words": "embeddings.word_embeddings",
        "positions": "embeddings.position_embeddings",
        "norm": "embeddings.LayerNorm",
    },
    block={
        "query": "transformer.layer.{}.attention.q_lin",
        "key": "transformer.layer.{}.attention.k_lin",
        "value": "transformer.layer.{}.attention.v_lin",
        "mix": "transformer.layer.{}.attention.out_lin",
        "expand": "transformer.layer.{}.ffn.lin1",
        "contract": "transformer.layer.{}.ffn.lin2",
        "attention_norm": "transformer.layer.{}.sa_layer_norm",
        "output_norm": "transformer.layer.{}.output_layer_norm",
    },
    pooler="pre_classifier",
    pooler_activation="relu",
    ranking_head="classifier",
)
