#!/usr/bin/env bash
# Usage: run_scripts/install_rerank_clients.sh
# Installs the rerank clients of Haystack, LangChain, LlamaIndex, Dify and LiteLLM in an environment of their
# own, and prints its python. The server's tests call it with them; DeText itself never needs them.
set -euo pipefail
# shellcheck source=benchmarks/peers/environment.sh
source "$(dirname "$0")/../benchmarks/peers/environment.sh"
show_help_if_asked "$@"

add_packages() {
  UV_COMPILE_BYTECODE=false peer_pip install 'cohere-haystack==11.*' 'jina-haystack==2.*' 'vllm-haystack==3.*' \
    'langchain-cohere==0.6.*' 'langchain-community==0.4.*' 'infinity-client==0.0.*' 'dify-plugin==0.7.*' \
    'llama-index-postprocessor-jinaai-rerank==0.6.*' 'llama-index-postprocessor-tei-rerank==0.6.*' 'litellm==1.116.*'
}

install_peer rerank-clients
