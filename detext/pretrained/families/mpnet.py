"""MPNet: RoBERTa without token types, and with an attention bias by distance that all layers share."""

import dataclasses

from detext.pretrained.families.bert import BERT
from detext.pretrained.families.roberta import ROBERTA
from detext.spec.transformer import RELATIVE_BUCKETS

MPNET = dataclasses.replace(
    ROBERTA,
    title="MPNet",
    class_name="MPNet",
    settings={field: key for field, key in BERT.settings.items() if field != "sides"},
    defaults={"padding_id": 1, "has_relative_bias": True},
    unused={"initializer_range": 0.02, "relative_attention_num_buckets": RELATIVE_BUCKETS},
    prefix="mpnet.",
    outer={**BERT.outer, "distances": "encoder.relative_attention_bias"},
    block={
        **BERT.block,
        "query": "encoder.layer.{}.attention.attn.q",
        "key": "encoder.layer.{}.attention.attn.k",
        "value": "encoder.layer.{}.attention.attn.v",
        "mix": "encoder.layer.{}.attention.attn.o",
        "attention_norm": "encoder.layer.{}.attention.LayerNorm",
    },
)
