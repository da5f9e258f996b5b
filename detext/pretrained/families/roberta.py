"""RoBERTa: BERT's layers, with positions that start after the padding token's id."""

import dataclasses

from detext.pretrained.families.bert import BERT

ROBERTA = dataclasses.replace(
    BERT,
    title="RoBERTa",
    class_name="Roberta",
    settings={**BERT.settings, "padding_id": "pad_token_id"},
    defaults={**BERT.defaults, "padding_id": 1},
    prefix="roberta.",
    head={"pooler": "classifier.dense", "ranking_head": "classifier.out_proj"},
    embeds_by_mean=True,
)
