#!/usr/bin/env bash
# Usage: run_scripts/run_local_cluster.sh [--workers N] [--ps N] [--no-evaluator] [--] detext-train flags
# Starts a chief, N workers (1), N parameter servers (0) and an evaluator on loopback, and waits for all.
# Each line of output starts with its task's name. It fails if a task does, other than a parameter server's worker.
set -euo pipefail
# shellcheck source=run_scripts/common.sh
source "$(dirname "$0")/common.sh"
show_help_if_asked "$@"

workers=1 servers=0 evaluators=1
while (($#)); do
  case $1 in
    --workers) workers=$(count_from "$@"); shift ;;
    --ps) servers=$(count_from "$@"); shift ;;
    --no-evaluator) evaluators=0 ;;
    --) shift && break ;;
    *) break ;;
  esac
  shift
done
use_environment

# Prints each task's name and TF_CONFIG. The ports are below those that the system hands out, as it could give
# one of those to another program while TensorFlow is still loading.
describe_tasks() {
  python - "$workers" "$servers" "$evaluators" <<'PYTHON'
import contextlib, json, random, socket, sys

def free_addresses():
    for port in random.sample(range(20_000, 32_768), 1000):
        with contextlib.suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield f"127.0.0.1:{port}"

counts, free = dict(zip(["chief", "worker", "ps", "evaluator"], [1, *map(int, sys.argv[1:])])), free_addresses()
cluster = {kind: [next(free) for _ in range(n)] for kind, n in counts.items() if n}
for kind, addresses in cluster.items():
    for index in range(len(addresses)):
        print(f"{kind}-{index}", json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}}))
PYTHON
}

# Outlives a Ctrl-C, so that the tasks' last lines are seen.
prefix_lines() {
  trap '' INT TERM
  local line
  while IFS= read -r line; do printf '%-12s| %s\n' "$1" "$line"; done
}

tasks=$(describe_tasks)
names=() pids=()
trap 'kill -TERM "${pids[@]}" 2>/dev/null || true' INT TERM
while read -r name config; do
  TF_CONFIG=$config "$DETEXT_ROOT/run_scripts/on_loopback.sh" detext-train "$@" \
    </dev/null > >(prefix_lines "$name") 2>&1 &
  names+=("$name") pids+=($!)
done <<<"$tasks"

result=0
for index in "${!pids[@]}"; do
  # A signal ends `wait` early, so wait again while the task lives.
  while status=0; wait "${pids[index]}" || status=$?; kill -0 "${pids[index]}" 2>/dev/null; do :; done
  if ((status)); then
    echo "${names[index]} exited with status $status" >&2
    ((servers)) && [[ ${names[index]} == worker-* ]] || result=$((result ? result : status))
  fi
done
exit "$result"
