#!/bin/bash
#SBATCH --job-name=riskgraph-worker
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=24:00:00
#SBATCH --requeue
# One worker. driver.sbatch submits an array of these, with the paths of the keys in the environment.
set -euo pipefail

# Below the job's limit, so that a fit that takes too much is stopped before the job is.
exec dask worker "${1:?Give the address of the scheduler}" --nthreads 1 \
    --memory-limit "$((${SLURM_MEM_PER_NODE:-4096} * 3 / 4))MiB" --death-timeout 120 \
    --no-dashboard --dashboard-address 127.0.0.1:0 ${LISTEN:+--host "$LISTEN"}
