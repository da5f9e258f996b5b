#!/usr/bin/env bash
# Usage: run_scripts/demo.sh [--gpu] [detext-train flags]
# Sets up .venv, trains a ranker on a generated shop's judgments and catalogue into runs/demo,
# and ranks the test searches.
# --gpu also installs the CUDA libraries (several GB), without which TensorFlow cannot use an NVIDIA GPU.
set -euo pipefail
# shellcheck source=run_scripts/common.sh
source "$(dirname "$0")/common.sh"
show_help_if_asked "$@"
extra='' flags=()
for word; do
  if [[ $word == --gpu ]]; then extra=gpu; else flags+=("$word"); fi
done
use_environment "$extra"
cd "$DETEXT_ROOT"

shop=data_samples/shop
detext-train --train_file $shop/train.tsv --dev_file $shop/dev.tsv --test_file $shop/test.tsv \
  --corpus_file $shop/catalogue.jsonl ${flags[@]+"${flags[@]}"} --out_dir runs/demo
detext predict --model_dir runs/demo --input_file $shop/test.tsv --corpus_file $shop/catalogue.jsonl \
  --output_file runs/demo-predictions.csv
head -n 4 runs/demo-predictions.csv
