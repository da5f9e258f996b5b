"""The reference CNN, and the same with an LSTM, beside LinkedIn's DeText on WikiQA."""

import re
import statistics
import sys
import tempfile
from collections.abc import Sequence
from functools import partial

from benchmarks.common import DETEXT, measure, peer_python, public_data, splits, train
from benchmarks.speed.turns import Figures, Results, compared, in_turns

REFERENCE = """--ftr_ext cnn --num_units 64 --num_filters 100 --filter_window_sizes 1 2 3 --num_hidden 100
    --emb_sim_func inner hadamard --ltr_loss_fn softmax --optimizer adamw --learning_rate 0.002
    --train_batch_size 32 --max_len 32 --num_train_steps 135 --steps_per_stats 27 --steps_per_eval 135
    --label_column_name label --query_column_name query --doc_text_column_names doc_text --pmetric ndcg@10
    --distribution_strategy one_device --num_gpu 0 --test_batch_size 9"""


def reference_flags() -> list[str]:
    records = public_data("wikiqa", "detext_records")
    return [*REFERENCE.split(), *splits(records, ".tfrecord"), f"--vocab_file={records / 'vocab.txt'}"]


def our_words(encoder: str, detext: Sequence[str] = DETEXT) -> Figures:
    # DeText has no dropout, no warm-up and no report.
    flags = [*reference_flags(), f"--ftr_ext={encoder}", "--dropout=0", "--num_warmup_steps=0", "--noreport"]
    metrics, run = train(flags, (*detext, "train"))
    rate, quality = metrics["train"]["lists_per_second"], metrics["test"]["ndcg@10"]
    return {"rate": rate, "seconds": run.seconds, "peak_gb": run.peak_gb, "test_ndcg@10": quality}


def their_words(python: str, encoder: str) -> Figures:
    # From an empty folder, so that it imports its own package. Its exit status is 1 even when it succeeds.
    flags = [encoder if word == "cnn" else word for word in reference_flags()]
    with tempfile.TemporaryDirectory() as folder:
        run = measure([python, "-m", "detext.run_detext", *flags, "--out_dir=run"], folder)
    rates = [float(rate) for rate in re.findall(r"TimeHistory: .* ([\d.]+) examples/second", run.output)]
    quality = re.search(r"Test ndcg@10 = ([\d.]+)", run.output)
    if not quality:
        sys.exit(f"DeText 3.2.0 failed:\n{run.output}")
    # Its first interval includes compiling, which ours leaves out too.
    rate = statistics.harmonic_mean(rates[1:])
    return {"rate": rate, "seconds": run.seconds, "peak_gb": run.peak_gb, "test_ndcg@10": float(quality[1])}


def _both(encoder: str, rounds: int) -> list[Figures]:
    theirs, ours = partial(their_words, peer_python("detext"), encoder), partial(our_words, encoder)
    return list(in_turns({f"{encoder} theirs": theirs, f"{encoder} ours": ours}, rounds).values())


def cnn(rounds: int) -> Results:
    theirs, ours = _both("cnn", rounds)
    return {"cnn_train": compared(theirs, ours, "rate"), "cnn_whole_run": compared(theirs, ours, "seconds")}


def lstm(rounds: int) -> Results:
    theirs, ours = _both("lstm", rounds)
    return {"lstm_train": compared(theirs, ours, "rate")}
