"""Training beside our own last release, with the same flags and data. Rates are of lists or of pairs."""

from collections.abc import Callable, Sequence
from functools import partial

from benchmarks import distributed
from benchmarks.common import DETEXT, release_detext
from benchmarks.quality import CROSS
from benchmarks.speed import bert
from benchmarks.speed.turns import Figures, Results, compared, in_turns
from benchmarks.speed.words import our_words


def _beside(key: str, work: Callable[[Sequence[str]], Figures], rounds: int) -> Results:
    """`work` takes the command that stands for `detext`."""
    sides = {f"{key} release": partial(work, release_detext()), f"{key} ours": partial(work, DETEXT)}
    theirs, ours = in_turns(sides, rounds).values()
    return {f"{key}_beside_release": compared(theirs, ours, "rate")}


def words(encoder: str, rounds: int) -> Results:
    return _beside(f"{encoder}_train", partial(our_words, encoder), rounds)


def cross(rounds: int) -> Results:
    with bert.prepared() as data:
        return _beside("cross_train", partial(data.our_training, CROSS, "float32"), rounds)


def workers(rounds: int) -> Results:
    flags = distributed.timed_flags(*distributed.WORKLOADS["cnn_batch_256"])
    return _beside("two_workers", lambda detext: {"rate": distributed.pinned(2, flags, detext)[0]}, rounds)
