#!/bin/bash
#SBATCH --job-name=scorefleet --nodes=2 --ntasks-per-node=1 --cpus-per-task=16 --gpus-per-node=4 --time=1:00:00
# Ray across the allocation. Submit it from an environment that has scorefleet.
# Traffic between the nodes is not encrypted until TLS is set: see docs/clusters.md.
set -euo pipefail

export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled: RAY_ENABLE_UV_RUN_RUNTIME_ENV=0
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK  # Some releases of Slurm do not pass it on to srun.

head=$(hostname)
address=$head:$((20000 + SLURM_JOB_ID % 10000))
private=${RAY_TMPDIR:-/tmp}/sf$SLURM_JOB_ID  # On each node's own disk, and short: Ray's sockets go in it.
resources=(--num-cpus "$SLURM_CPUS_PER_TASK" --num-gpus "${SLURM_GPUS_ON_NODE:-0}" --resources '{"TPU": 0}' --block)
srun mkdir -m 700 "$private"
# Slurm ends the Ray steps with the job.
trap 'srun --overlap rm -rf "$private"' EXIT

# In a home of its own, so that the file which stops its metadata requests is not left in yours.
echo '{}' > "$private/ray_bootstrap_config.yaml"
mkdir -p ~/.cache
ln -s ~/.cache ~/.local ~/nltk_data "$private"  # What the workers on the head need from yours.
srun --overlap -N1 -n1 -w "$head" env HOME="$private" \
    ray start --head --port "${address##*:}" --include-dashboard false --temp-dir "$private/r" "${resources[@]}" &
timeout 120 bash -c "until ray health-check --address $address 2> /dev/null; do sleep 2; done"
if ((SLURM_JOB_NUM_NODES > 1)); then
    others=$((SLURM_JOB_NUM_NODES - 1))
    srun --overlap -N"$others" -n"$others" -x "$head" ray start --address "$address" "${resources[@]}" &
fi
# Tasks are sized for the nodes that there are.
timeout 120 python - "$address" <<'PYTHON'
import os, sys, time, ray
ray.init(sys.argv[1], logging_level="ERROR")
while len(ray.nodes()) < int(os.environ["SLURM_JOB_NUM_NODES"]):
    time.sleep(1)
PYTHON

scorefleet score predictions.parquet -r references.parquet -m bleu -m bertscore --ray "$address" -o run
