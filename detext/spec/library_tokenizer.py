"""Describes a model's tokenizer to the `tokenizers` library."""

from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from detext.spec.tokenizer import FIRST_TEXT, SECOND_TEXT, WORDPIECE, TokenizerSpec, special_tokens


def library_tokenizer(tokens: list[str], spec: TokenizerSpec) -> Tokenizer:
    """Returns the library's tokenizer that gives the same ids as ours, markers included."""
    options = spec.options
    if spec.name != WORDPIECE:
        return Tokenizer.from_str(options["json"])
    ids = {token: index for index, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token=options["unknown"]))
    tokenizer.normalizer = normalizers.BertNormalizer(
        True, options["split_chinese"], options["strip_accents"], options["lower_case"]
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    tokenizer.add_special_tokens(special_tokens(tokens, options))
    tokenizer.add_tokens([AddedToken(token, normalized=True) for token in options.get("normalized", [])])
    template, texts = spec.template(tokens), {FIRST_TEXT: "$A", SECOND_TEXT: "$B"}
    tokenizer.post_processor = processors.TemplateProcessing(
        single=[options["start"], "$A", options["end"]],
        pair=[f"{texts.get(token) or tokens[token]}:{side}" for token, side in template],
        special_tokens=[(tokens[token], token) for token in sorted({t for t, _ in template if t >= 0})],
    )
    return tokenizer
