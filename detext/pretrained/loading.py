"""Maps a Hugging Face model onto our transformer encoder: its architecture, its pooling and its weights."""

import dataclasses

import numpy as np

from detext.console import log
from detext.pretrained import heads
from detext.pretrained.configs import architecture_of, family_of
from detext.pretrained.hub import HubModel
from detext.pretrained.sentence_modules import STAGE_MODULES, sentence_modules
from detext.pretrained.sentence_settings import sentence_settings
from detext.pretrained.weight_names import encoder_links, read_weights, stage_links
from detext.registry import MODEL_FAMILIES
from detext.spec.transformer import COSINE, POOLER, RANKING_HEAD, Stage, TransformerSpec
from detext.spec.weights import ENCODER, Weights

_TRUNCATION = "truncation"  # The stage that keeps the first `truncate_dim` values of a vector.


class Pretrained:
    """A Hugging Face model of a known family."""

    def __init__(self, model: HubModel) -> None:
        self.files, self._family = model, family_of(model.config, model.origin)
        self._headed = architecture_of(model.config, model.origin)
        self._modules = sentence_modules(model, self._headed.width)
        self.settings = sentence_settings(model, self._headed.longest)

    @property
    def has_ranking_head(self) -> bool:
        """Whether the model was trained to score a pair of texts, with one label or with two."""
        if self._modules:  # They decide, whatever the model was before sentence-transformers trained it.
            return RANKING_HEAD in self._modules.folders
        return heads.count_labels(self.files, self._family) in (1, 2)

    @property
    def pools_prefix(self) -> bool:
        return not self._modules or self._modules.pools_prefix

    def architecture(self, is_cross: bool, ranks: bool) -> TransformerSpec:
        """Returns the encoder with its pooling. One that `ranks` does so as in sentence-transformers."""
        spec, settings = dataclasses.replace(self._headed, keeps_end=self.settings.keeps_end), self.settings
        if ranks:
            sides = settings.query_length, settings.document_length
            spec.query_length, spec.document_length = (settings.pair_length,) * 2 if is_cross else sides
        if not self._modules:
            by_mean = dataclasses.replace(spec, pooling=["mean"], stages=[])
            return by_mean if ranks and not is_cross else without_modules(spec, is_cross, self._has_pooler)
        spec.pooling = self._modules.pooling
        spec.stages = [stage for stage in self._modules.stages if stage.name != RANKING_HEAD]
        compares = ranks and not is_cross
        _end_with(spec, *((settings.similarity, settings.truncate_dim) if compares else (COSINE, 0)))
        return spec

    def weights(self, spec: TransformerSpec) -> Weights:
        """Returns the weights of our encoder, under our names. A pooler that the model lacks is left out."""
        top = self._module_weights(spec) if self._modules else self._head_weights(spec)
        return read_weights(self.files, encoder_links(spec)) | top

    @property
    def _has_pooler(self) -> bool:
        return self.has_ranking_head or self.files.has_tensor(f"{self._family.head[POOLER]}.weight")

    def _head_weights(self, spec: TransformerSpec) -> Weights:
        model, family = self.files, self._family
        weights: Weights = {}
        for stage in spec.stages if self._has_pooler else []:
            weights |= read_weights(model, stage_links(stage, spec.width, family.head[stage.name]))
        if not spec.has_ranking_head:
            heads.say_if_dropped(model, family)
            return weights
        kernel, bias = heads.ranking_head(model, family, spec.width)
        return weights | {f"{ENCODER}{RANKING_HEAD}/kernel": kernel, f"{ENCODER}{RANKING_HEAD}/bias": bias}

    def _module_weights(self, spec: TransformerSpec) -> Weights:
        assert self._modules
        weights: Weights = {}
        if spec.has_ranking_head:
            weights[f"{ENCODER}{RANKING_HEAD}/bias"] = np.zeros(1, np.float32)
        for stage, inputs in zip(self._modules.stages, spec.widths, strict=False):
            if stage.name == RANKING_HEAD and not spec.has_ranking_head:
                log.warning(
                    f"{self.files.name}: its head is dropped. It serves a ranker with --bert_mode cross."
                )
                continue
            layer = f"{self._modules.folders[stage.name]}/{STAGE_MODULES[stage.kind][1]}"
            weights |= read_weights(self.files, stage_links(stage, inputs, layer))
        if spec.stages and spec.stages[-1].name == _TRUNCATION:
            weights[f"{ENCODER}{_TRUNCATION}/kernel"] = np.eye(*spec.widths[-2:], dtype=np.float32)
        return weights


def _end_with(spec: TransformerSpec, similarity: str, truncate_dim: int) -> None:
    """Gives the encoder its similarity, on the first `truncate_dim` values of its vectors or on all."""
    is_cut = 0 < truncate_dim < spec.widths[-1]
    is_unit = bool(spec.stages) and spec.stages[-1].kind == "unit"
    # Between vectors of length 1, these rank as the cosine does, whose scale suits training.
    spec.similarity = COSINE if is_unit and not is_cut and similarity in ("dot", "euclidean") else similarity
    if is_unit and spec.similarity == COSINE:  # A cosine does that itself.
        spec.stages.pop()
    if is_cut:  # As a dense layer, which every export and every server of embeddings can hold.
        spec.stages.append(Stage(_TRUNCATION, "dense", truncate_dim, has_bias=False))


def without_modules(headed: TransformerSpec, is_cross: bool, has_pooler: bool = True) -> TransformerSpec:
    """Returns a family's architecture with the pooling that suits its use.

    A cross-encoder keeps the family's head. A bi-encoder takes the mean of its tokens or, in the BERT
    families, the pooler or else [CLS].
    """
    by_mean = MODEL_FAMILIES[headed.family].embeds_by_mean
    if is_cross or (has_pooler and not by_mean):
        return dataclasses.replace(headed)
    return dataclasses.replace(headed, pooling=["mean" if by_mean else "cls"], stages=[])


def word_embeddings(model: HubModel) -> np.ndarray:
    """Returns a model's token table, even if its family is one that we cannot run."""
    family = MODEL_FAMILIES.get(str(model.config.get("model_type")), MODEL_FAMILIES["bert"])
    return model.tensor(f"{family.outer['words']}.weight")
