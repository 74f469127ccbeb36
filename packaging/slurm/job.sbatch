#!/bin/sh
# Runs an unchanged MPI program with Offramp: sbatch job.sbatch ./app ARGUMENTS...
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --constraint=offramp
set -e

# The shim is built once, into ~/.cache, which every node must see.
shim=$(offramp mpi-shim)
export OFFRAMP_MPI_REPORT=1
srun --export=ALL,LD_PRELOAD="$shim" "$@"
