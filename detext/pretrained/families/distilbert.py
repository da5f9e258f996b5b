"""DistilBERT: BERT's layers under other names, without token types."""

from detext.pretrained.family import Family

DISTILBERT = Family(
    title="DistilBERT",
    class_name="DistilBert",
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
        "hidden_dropout": "dropout",
        "attention_dropout": "attention_dropout",
    },
    prefix="distilbert.",
    outer={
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
    head={"pooler": "pre_classifier", "ranking_head": "classifier"},
    pooler_activation="relu",
    has_bare_pooler=False,
    embeds_by_mean=False,
)
