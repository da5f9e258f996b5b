"""Reads Hugging Face models as data: their architecture, tokenizer and weights."""
