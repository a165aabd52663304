#!/bin/bash
#SBATCH --job-name=riskgraph
#SBATCH --cpus-per-task=1
#SBATCH --mem=4G
#SBATCH --time=24:00:00
#SBATCH --requeue
# Runs a scheduler and the driver, and submits the workers. A job that is submitted again resumes.
# Usage: sbatch --export=ALL,DEPLOY=path/to/deploy driver.sbatch WORKFLOW.yaml [options of riskgraph run]
set -euo pipefail
: "${DEPLOY:?Set DEPLOY to the deploy folder of riskgraph}" "${1:?Name a workflow}"

# A key for this job alone, in a folder that the workers' nodes share and that only you can read.
keys=$(mktemp -d "$PWD/.riskgraph-$SLURM_JOB_ID-XXXXXX")
scheduler="" workers=""
clean_up() {
    [ -z "$workers" ] || scancel "${workers%%;*}" || true
    [ -z "$scheduler" ] || kill "$scheduler" || true
    rm -rf -- "$keys"
}
trap clean_up EXIT
"$DEPLOY/make-certificates" "$keys" 60

export DASK_CONFIG=$DEPLOY/dask.yaml DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$keys/ca.pem
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$keys/cert.pem"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$keys/key.pem"
done

dask scheduler --protocol tls --port 0 --scheduler-file "$keys/scheduler.json" \
    --no-dashboard --dashboard-address 127.0.0.1:0 ${LISTEN:+--host "$LISTEN"} &
scheduler=$!
until address=$(grep -so 'tls://[^"]*' "$keys/scheduler.json"); do
    kill -0 "$scheduler"
    sleep 1
done

workers=$(sbatch --parsable --export=ALL --array="1-${WORKERS:-8}" "$DEPLOY/slurm/worker.sbatch" "$address")
RISKGRAPH_WAIT=${RISKGRAPH_WAIT:-43200} riskgraph run "$@" --scheduler "$address"
