"""XLM-RoBERTa, which includes the BGE rerankers and multilingual E5. Only its tokenizer is not RoBERTa's."""

import dataclasses

from detext.pretrained.families.roberta import ROBERTA

XLM_ROBERTA = dataclasses.replace(ROBERTA, title="XLM-RoBERTa", class_name="XLMRoberta")
