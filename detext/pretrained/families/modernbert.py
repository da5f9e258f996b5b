"""ModernBERT, which includes GTE and Ettin: rotary positions, local attention, norms first, and a gate."""

from detext.pretrained.families.bert import BERT
from detext.pretrained.family import Config, Family
from detext.spec.transformer import POOLER, Stage, TransformerSpec

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"
# The key of each kind of layer's rotary base in transformers 4, and its default.
_BASES = {_GLOBAL: ("global_rope_theta", 160_000.0), _LOCAL: ("local_rope_theta", 10_000.0)}


def _read(config: Config, spec: TransformerSpec) -> None:
    period = config.get("global_attn_every_n_layers", 3)
    kinds = config.get("layer_types") or [_LOCAL if n % period else _GLOBAL for n in range(spec.layers)]
    if len(kinds) != spec.layers:
        raise ValueError("layer_types needs an entry for each layer")
    spec.rotary_bases = [_base(config, kind) for kind in kinds]
    spec.windows = [config.get("local_attention", 128) // 2 * (kind == _LOCAL) for kind in kinds]
    spec.pooling = [config.get("classifier_pooling", "cls")]
    activation, has_bias = (
        config.get("classifier_activation", "gelu"),
        config.get("classifier_bias", False),
    )
    spec.stages = [
        Stage(POOLER, "dense", spec.width, activation, has_bias),
        Stage("pooler_norm", "norm", spec.width, has_bias=spec.has_norm_bias, epsilon=spec.epsilon),
    ]


def _write(spec: TransformerSpec) -> Config:
    kinds = [_LOCAL if window else _GLOBAL for window in spec.windows]
    bases = {kind: base for kind, (_, base) in _BASES.items()}
    bases |= zip(kinds, spec.rotary_bases, strict=True)
    config = {
        "layer_types": kinds,
        "local_attention": 2 * max(spec.windows) or 128,
        "rope_parameters": {kind: {"rope_type": "default", "rope_theta": bases[kind]} for kind in bases},
        # The same for transformers 4.
        "global_attn_every_n_layers": [*kinds[1:], _GLOBAL].index(_GLOBAL) + 1,
        **{key: bases[kind] for kind, (key, _) in _BASES.items()},
    }
    if spec.stages and (pooler := spec.stages[0]).name == POOLER:
        head = {"pooling": spec.pooling[0], "activation": pooler.activation, "bias": pooler.has_bias}
        config |= {f"classifier_{key}": value for key, value in head.items()}
    return config


def _base(config: Config, kind: str) -> float:
    rotary = (config.get("rope_parameters") or {}).get(kind) or {}
    if config.get("rope_scaling") or rotary.get("rope_type", "default") != "default":
        raise ValueError("scaled rotary positions are not supported")
    return float(rotary.get("rope_theta") or config.get(*_BASES[kind]) or _base(config, _GLOBAL))


MODERNBERT = Family(
    title="ModernBERT",
    class_name="ModernBert",
    sizes=BERT.sizes,
    settings={
        "activation": "hidden_activation",
        "epsilon": "norm_eps",
        "hidden_dropout": "mlp_dropout",
        "attention_dropout": "attention_dropout",
        "has_attention_bias": "attention_bias",
        "has_inner_bias": "mlp_bias",
        "has_norm_bias": "norm_bias",
    },
    defaults={
        "epsilon": 1e-5,
        "hidden_dropout": 0.0,
        "attention_dropout": 0.0,
        "norms_first": True,
        "is_gated": True,
        "has_attention_bias": False,
        "has_inner_bias": False,
        "has_norm_bias": False,
    },
    unused={"initializer_range": 0.02, "initializer_cutoff_factor": 2.0, "classifier_activation": "gelu"},
    prefix="model.",
    outer={"words": "embeddings.tok_embeddings", "norm": "embeddings.norm", "final_norm": "final_norm"},
    block={
        "query": "layers.{}.attn.Wqkv",
        "key": "layers.{}.attn.Wqkv",
        "value": "layers.{}.attn.Wqkv",
        "mix": "layers.{}.attn.Wo",
        "expand": "layers.{}.mlp.Wi",
        "gate": "layers.{}.mlp.Wi",
        "contract": "layers.{}.mlp.Wo",
        "attention_norm": "layers.{}.attn_norm",
        "output_norm": "layers.{}.mlp_norm",
    },
    head={"pooler": "head.dense", "pooler_norm": "head.norm", "ranking_head": "classifier"},
    has_bare_pooler=False,
    read=_read,
    write=_write,
)
