// Open MPI needs PMIx, which agents do not serve. Without it, each process would silently run as rank 0 of 1. These
// variables make Open MPI's MPI_Init fail instead. An mpirun that a rank starts replaces them for its own ranks. A user
// who wants singletons can remove them with `env -u`.

const REMEDY = "start-Open-MPI-programs-with-mpirun-and-not-with-offramp-run";

export const NO_SINGLETONS: Readonly<Record<string, string>> = {
  // Open MPI 5 fails on a namespace with no rank, and says to use mpirun.
  PMIX_NAMESPACE: REMEDY,
  // Open MPI 4 then expects a daemon, and fails to reach it.
  OMPI_MCA_orte_local_daemon_uri: REMEDY,
  // Open MPI 4 gives no reason, but it prints this value because it is not a boolean.
  OMPI_MCA_mpi_oversubscribe: REMEDY,
};

/** MPICH 5 does not guess which PMI to speak if it sees PMIX_NAMESPACE too. */
export const MPICH_DEFAULTS: Readonly<Record<string, string>> = { MPIR_CVAR_PMI_VERSION: "1" };
