"""The flags that make a model what it is, for a run that resumes one or starts from one."""

import fnmatch
from collections.abc import Collection
from typing import Any

from detext.args import DetextArg, groups
from detext.args.defaults import SMALL_CNN
from detext.args.flag import flags_of
from detext.errors import DetextError
from detext.ingest import names
from detext.train.run_directory.provenance import differences

_GROUPS = (groups.ColumnArgs, groups.VocabularyArgs, groups.EncoderArgs, groups.ScorerArgs)
_OF_MODEL = [name for group in _GROUPS for name in flags_of(group)]
_OF_TRAINING = ("dropout", "rnn_dropout", "use_bert_dropout", "we_trainable", "we_trainable_for_id_ftr")
_OF_REPORT = ("baseline_column_name", "slice_column_names", "teacher_score_column_name")
# The flags that must not change on resuming. The seed is one, because it fixes the order and the folds.
_FIXED_ON_RESUMING = [
    *(name for name in _OF_MODEL if name not in (*_OF_TRAINING, *_OF_REPORT)),
    *("optimizer", "random_seed", "propensity_file", "use_teacher_embeddings", "num_folds", "init_from"),
]

# The columns that no score depends on, so that new data may lack them or name them otherwise.
_KEYS_AND_LABEL = ("label_column_name", "uid_column_name", "doc_key_column_name")
_OF_DATA = (
    *(*_KEYS_AND_LABEL, *_OF_REPORT),
    *("weight_column_name", "time_column_name", "position_column_name", "propensity_column_name"),
)
# With --init_from, these are the earlier model's unless they are given.
_ADJUSTABLE = (*_OF_TRAINING, "max_vocab_size", "trees", "label_map", "random_seed")
FIXED_ON_RETRAINING = [name for name in _OF_MODEL if name not in (*_OF_DATA, *_ADJUSTABLE)]


def resumed_flags(given: DetextArg, stored: DetextArg) -> DetextArg:
    """Returns the flags with the run's own values for those that shape its model and were left out."""
    was = vars(stored)
    unset = [name for name in _FIXED_ON_RESUMING if getattr(given, name) in (None, [])]
    unset += [name for name in SMALL_CNN if not given.is_named(name)]  # The run may have chosen them.
    if stored.init_from:
        inherited = (*_OF_MODEL, *_ADJUSTABLE, "propensity_file", "init_from")
        unset += [name for name in inherited if not given.is_named(name)]
    return given.replace(**_spelled_as(vars(given) | {name: was[name] for name in unset}, was))


def check_resumes(args: DetextArg, stored: DetextArg, path: str) -> None:
    if changed := differences(vars(stored), vars(args), _FIXED_ON_RESUMING):
        raise DetextError(f"Cannot resume {path}: {changed}. Restore these, or use another --out_dir.")


def inherited_flags(given: DetextArg, earlier: DetextArg, present: Collection[str]) -> DetextArg:
    """Returns the flags of a run that starts from the `earlier` model, on data with the `present` columns."""
    was = vars(earlier)
    taken = {name: was[name] for name in (*FIXED_ON_RETRAINING, *_ADJUSTABLE) if not given.is_named(name)}
    taken |= {name: _column(name, was[name], present) for name in _OF_DATA if not given.is_named(name)}
    if (vars(given) | taken)["position_column_name"] and not given.is_named("propensity_file"):
        taken["propensity_file"] = was["propensity_file"]
    if given.has_teacher or given.in_batch_negatives or taken.get("teacher_score_column_name"):
        taken["trees"] = bool(given.trees)
    flags = _spelled_as(vars(given) | taken, was)
    if changed := differences(was, flags, FIXED_ON_RETRAINING):
        raise DetextError(
            f"--init_from {given.init_from} does not fit: {changed}. "
            "Leave these flags out to keep that model's, or train without --init_from."
        )
    return given.replace(**flags)


def _spelled_as(flags: dict[str, Any], was: dict[str, Any]) -> dict[str, Any]:
    """Returns the flags as the earlier run had resolved them, where they mean the same."""
    found = dict(flags)
    grown = ["column_roles", *(names.FEATURES if flags["all_columns"] else ())]  # Inference adds to these.
    found |= {name: was[name] for name in grown if {*flags[name]} <= {*was[name]}}
    for flag in names.FEATURES:
        found[flag] = [name for one in found[flag] for name in fnmatch.filter(was[flag], one) or [one]]
    if flags["task_type"] == groups.BINARY and flags["num_classes"] == 1:
        found["num_classes"] = 2  # DeText takes 1 and 2 to mean the same.
    return found


def _column(flag: str, earlier: Any, present: Collection[str]) -> Any:
    """Returns the earlier run's column if the data has it. For a key or the label, a usual name will do."""
    if isinstance(earlier, list):
        return [name for name in earlier if name in present]
    if earlier in present:
        return earlier
    usual = names.usual_name(flag, present) if flag in _KEYS_AND_LABEL else ""
    return usual or (earlier if flag == "label_column_name" else "")
