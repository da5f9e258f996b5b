"""Chooses a new model's transformer: its mode, its layers, its prefixes and the length that it reads."""

from detext.args import DetextArg
from detext.console import log
from detext.errors import DetextError
from detext.pretrained.configs import architecture_of
from detext.pretrained.hub import read_json
from detext.pretrained.loading import Pretrained, without_modules
from detext.pretrained.prompts import prompts_of
from detext.spec.library_tokenizer import library_tokenizer
from detext.spec.model_spec import ModelSpec, prefixes
from detext.spec.schema import Schema
from detext.spec.transformer import TransformerSpec

# Training keeps each layer's attention weights, which take gigabytes for a list of longer texts.
_LONGEST_TRAINED = 512


def with_transformer(
    args: DetextArg, schema: Schema, model: Pretrained | None
) -> tuple[DetextArg, TransformerSpec | None]:
    """Returns the flags with BERT's defaults filled in, and the transformer's spec (None without BERT)."""
    if args.ftr_ext != "bert" or not schema.text:
        return args.replace(bert_mode=None), None
    ranks_pairs = bool(model and model.has_ranking_head and schema.list_text and schema.doc_text)
    mode = args.bert_mode or ("cross" if ranks_pairs else "bi")
    if model:
        shape = model.architecture(mode == "cross", schema.ranks)
        args = _with_prompts(args, *prompts_of(model.files, mode == "cross"))
    else:
        file = args.bert_config_file
        shape = without_modules(
            architecture_of(read_json(file), f"--bert_config_file {file}"), mode == "cross"
        )
    shape.has_ranking_head = ranks_pairs and mode == "cross" and schema.ranks
    _keep_layers(shape, args.num_bert_layers or shape.layers)
    return args.replace(bert_mode=mode, max_len=_settle_lengths(shape, args)), shape


def leave_prefixes_unpooled(spec: ModelSpec) -> None:
    """Has the pooling skip each text's start token and prefix, as `include_prompt: false` asks."""
    shape, known, found = spec.transformer, spec.vocabularies, prefixes(spec)
    if shape and known.tokenizer and found:
        tokenizer = library_tokenizer(known.tokens, known.tokenizer)
        # A cross-encoder has one text, which starts with the query.
        columns = [spec.schema.query] if spec.args.bert_mode == "cross" else spec.schema.text
        shape.unpooled = [len(tokenizer.encode(found[name])) - 1 if name in found else 0 for name in columns]


def _with_prompts(args: DetextArg, query: str, document: str) -> DetextArg:
    prompts = {"query_prefix": query, "doc_prefix": document}
    taken = {flag: prompt for flag, prompt in prompts.items() if getattr(args, flag) is None}
    for flag in filter(taken.get, taken):
        log.info(f"The model expects --{flag} {taken[flag]!r}, so that is used.")
    return args.replace(**taken)


def _settle_lengths(shape: TransformerSpec, args: DetextArg) -> int:
    """Returns max_len. It stands for the longer of the model's own two lengths, and bounds the shorter."""
    lengths = shape.query_length, shape.document_length
    own = max(lengths) or min(256, shape.longest)
    max_len = args.max_len or (own if args.num_train_steps == 0 else min(own, _LONGEST_TRAINED))
    if max_len > shape.longest:
        raise DetextError(f"--max_len is {max_len}, and this BERT reads at most {shape.longest}. Lower it.")
    shape.query_length, shape.document_length = (one * (one < min(max(lengths), max_len)) for one in lengths)
    if max(lengths) and not args.max_len:
        log.info(f"The model's files allow {own:,} tokens, and it reads up to {max_len:,}. See --max_len.")
    return max_len


def _keep_layers(shape: TransformerSpec, count: int) -> None:
    if count > shape.layers:
        raise DetextError(f"--num_bert_layers is {count}, and this model has {shape.layers}. Lower it.")
    shape.layers, shape.windows, shape.rotary_bases = count, shape.windows[:count], shape.rotary_bases[:count]
