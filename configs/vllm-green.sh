#!/bin/bash
# Serves GREEN's judge on one GPU. Then:
#   scorefleet score predictions.jsonl -r references.jsonl -m green:url=http://localhost:8000/v1 -o run
# To serve other machines, change --host, set VLLM_API_KEY, and put TLS in front: the requests hold the reports.
set -euo pipefail

export VLLM_NO_USAGE_STATS=1
export VLLM_BATCH_INVARIANT=1  # A verdict then does not depend on its neighbours. It costs some speed.
exec vllm serve StanfordAIMI/GREEN-radllama2-7b --host 127.0.0.1 --port 8000 \
    --dtype float16 --max-model-len 2048 --enable-prefix-caching --generation-config vllm
