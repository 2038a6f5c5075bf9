#!/bin/bash
# Serves CRIMSON's judge on one GPU. Then:
#   scorefleet score predictions.jsonl -r references.jsonl -m crimson:url=http://localhost:8001/v1 -o run
# To serve other machines, change --host, set VLLM_API_KEY, and put TLS in front: the requests hold the reports.
set -euo pipefail

export VLLM_NO_USAGE_STATS=1
judge=rajpurkarlab/medgemma-4b-it-crimson
# The repository has had an index of weight files that it lacks, and vLLM trusts an index.
hf download "$judge" --exclude model.safetensors.index.json --local-dir crimson-judge
# The name decides the prompt: this judge was trained without the guidelines.
exec vllm serve crimson-judge --served-model-name "$judge" --host 127.0.0.1 --port 8001 \
    --dtype bfloat16 --max-model-len 8192 --generation-config vllm
