#!/usr/bin/env bash
# Usage: run_scripts/run_local_opensearch.sh [--install]
# Runs a real OpenSearch with its rerank plugins on 127.0.0.1 until Ctrl-C, to try `detext serve` behind it.
# It starts empty, logs its free port after "publish_address", and is ready at "ML configuration initialized".
# Its connectors can call only 127.0.0.1.
# It needs Java 17 or later, and micromamba, Maven and unzip to fetch it once into DETEXT_TOOLS.
# With --install it only fetches. There is no authentication.
set -euo pipefail
# shellcheck source=run_scripts/common.sh
source "$(dirname "$0")/common.sh"
show_help_if_asked "$@"

version=2.19.1
home=$DETEXT_TOOLS/opensearch-$version
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fetch() {
  for program in micromamba mvn unzip; do
    command -v $program >/dev/null || die "Fetching OpenSearch needs $program on PATH."
  done
  echo "Fetching OpenSearch into $home (500 MB, once)" >&2
  micromamba create -q -y -p "$work/conda" -c conda-forge --no-deps "opensearch=$version" >&2
  local new=$work/conda/libexec/opensearch
  mkdir "$new/plugins"
  for plugin in opensearch-job-scheduler opensearch-knn opensearch-ml-plugin neural-search; do
    (cd "$work" && mvn -q -B dependency:copy -Dartifact="org.opensearch.plugin:$plugin:$version.0:zip" \
      -DoutputDirectory=. >&2)
    unzip -q "$work/$plugin-$version.0.zip" -d "$new/plugins/$plugin"
  done
  rm "$new"/plugins/*/onnxruntime_gpu-*.jar # Most of the size, and only for models that run in OpenSearch.
  mkdir -p "$DETEXT_TOOLS"
  rm -rf "$home.partial"
  mv "$new" "$home.partial"
  mv "$home.partial" "$home"
}

[[ $# == 0 || $* == --install ]] || die "Unknown option $1. See --help."
[[ -d $home ]] || fetch
[[ $# == 0 ]] || exit 0
command -v java >/dev/null || die "This needs Java 17 or later. On Debian: apt-get install default-jre-headless"

cp -R "$home/." "$work"
echo '-Xmx700m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true' | tr ' ' '\n' \
  >"$work/config/jvm.options"
cat >"$work/config/opensearch.yml" <<'END'
network.host: 127.0.0.1
http.port: 0
transport.port: 0
discovery.type: single-node
cluster.routing.allocation.disk.threshold_enabled: false
plugins.ml_commons:
  only_run_on_ml_node: false
  connector.private_ip_enabled: true
  trusted_connector_endpoints_regex: ['^http://127\.0\.0\.1:\d+/.*$']
  sync_up_job_interval_in_seconds: 2 # Its first run makes the key without which a registration hangs.
  # A small heap or a busy disk would otherwise refuse models.
  jvm_heap_memory_threshold: 100
  native_memory_threshold: 100
  disk_free_space_threshold: 0
END

as_user=()
if ((EUID == 0)); then # OpenSearch refuses to run as root.
  chown -R nobody "$work"
  as_user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi
mkdir -m 1777 "$work/tmp"
: "${JAVA_HOME:=$(dirname "$(dirname "$(realpath "$(command -v java)")")")}"
export JAVA_HOME
OPENSEARCH_TMPDIR=$work/tmp "${as_user[@]}" "$work/bin/opensearch" </dev/null &
server=$!
trap 'kill -KILL $server; wait $server 2>/dev/null; rm -rf "$work"' EXIT
wait $server
