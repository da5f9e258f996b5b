"""Reads a checkpoint's classification head, and folds one with two labels into a single score."""

import re

import numpy as np

from detext.console import log
from detext.pretrained.family import Family
from detext.pretrained.hub import HubModel
from detext.spec.transformer import POOLER, RANKING_HEAD

_NEGATIVE = r"(not|non|ir|un|dis|mis).+|no|no .+|neg|negative|false|bad|incorrect|contradiction|(label )?0"
_POSITIVE = r"relevant|related|yes|pos|positive|true|good|correct|entailment|match|duplicate|(label )?1"


def count_labels(model: HubModel, family: Family) -> int:
    """Returns the number of labels in the head that classifies a whole text or pair; 0 if there is none."""
    weight, named = f"{family.head[RANKING_HEAD]}.weight", " ".join(_architectures(model))
    # Early checkpoints name no architecture, or the one that they started from.
    has_layers = model.has_tensor(weight) and model.has_tensor(f"{family.head[POOLER]}.weight")
    is_other = "TokenClassification" in named or "MultipleChoice" in named
    classifies = "SequenceClassification" in named or (has_layers and not is_other)
    return len(model.tensor(weight)) if classifies else 0


def ranking_head(model: HubModel, family: Family, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kernel [width, 1] and the bias [1] that give a pair of texts its score.

    With two labels, the score is the difference of their logits: the log-odds of the positive one.
    """
    count = count_labels(model, family)
    kernel = model.tensor(f"{family.head[RANKING_HEAD]}.weight", (count, width))
    bias = model.tensor(f"{family.head[RANKING_HEAD]}.bias", (count,))
    if count == 1:
        return kernel.T, bias
    names = _label_names(model)
    good, bad = (0, 1) if _polarity(names[0]) > _polarity(names[1]) else (1, 0)
    log.info(f"{model.name} scores by the logit of {names[good]!r} minus that of {names[bad]!r}.")
    return (kernel[[good]] - kernel[[bad]]).T, bias[[good]] - bias[[bad]]


def say_if_dropped(model: HubModel, family: Family) -> None:
    """Logs that the checkpoint's head, if it has one, is not loaded."""
    if model.has_tensor(f"{family.head[RANKING_HEAD]}.weight") and (count := count_labels(model, family)):
        use = (
            "Only one or two labels make a score"
            if count > 2
            else "It serves a ranker with --bert_mode cross"
        )
        log.warning(f"{model.name}: its head with {count} label{'s' * (count > 1)} is dropped. {use}.")
    elif headed := [name for name in _architectures(model) if "For" in name]:
        log.info(f"{model.name}: only its encoder is loaded, and the head of {headed[0]} is dropped.")


def _architectures(model: HubModel) -> list[str]:
    return [str(name) for name in model.config.get("architectures") or []]


def _label_names(model: HubModel) -> list[str]:
    """Returns the names of the two labels, in the order of the logits."""
    inverse = {str(index): name for name, index in (model.config.get("label2id") or {}).items()}
    names = model.config.get("id2label") or inverse
    return [str(names.get(index, f"LABEL_{index}")) for index in "01"]


def _polarity(label: str) -> int:
    """Returns 1 for a label that says "relevant", -1 for one that denies it, and 0 for any other."""
    words = re.sub(r"[\W_]+", " ", label.lower()).strip()
    return bool(re.fullmatch(_POSITIVE, words)) - bool(re.fullmatch(_NEGATIVE, words))
