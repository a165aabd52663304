#!/bin/bash
# Starts a Slurm of one node in the current folder, runs the command that it is given, and stops it.
# The caller gives it a network of its own, which has nothing but loopback.
set -euo pipefail
ip link set lo up
# Slurm resolves no IPv4 address on a machine whose only one is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
slurm=$(mktemp -d)
export SLURM_CONF=$slurm/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$slurm/munge
StateSaveLocation=$slurm/state
SlurmdSpoolDir=$slurm/spool
SlurmctldPidFile=$slurm/slurmctld.pid
SlurmdPidFile=$slurm/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MessageTimeout=60
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=4 RealMemory=20000
PartitionName=all Nodes=node Default=YES State=UP
CONF
mkdir "$slurm/state" "$slurm/spool"
chmod 755 "$slurm"
daemons=()
trap 'kill "${daemons[@]}"; wait; rm -r "$slurm"' EXIT
mungekey --create --keyfile "$slurm/key"
munged --foreground --key-file "$slurm/key" --socket "$slurm/munge" --pid-file "$slurm/munged.pid" \
    --seed-file "$slurm/seed" &
daemons+=($!)
until [ -S "$slurm/munge" ]; do kill -0 $!; sleep 0.1; done
slurmctld -D &
daemons+=($!)
slurmd -D -N node &
daemons+=($!)
until [ "$(sinfo -h -o %t)" = idle ]; do
    for daemon in "${daemons[@]}"; do kill -0 "$daemon"; done
    sleep 0.5
done

"$@"
until [ -z "$(squeue -h)" ]; do sleep 0.5; done
