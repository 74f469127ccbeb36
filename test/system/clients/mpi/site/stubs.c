// What a solver's serial build has in place of MPI.
int MPI_Init(int* argc, char*** argv) { return 41; }
int MPI_Finalize(void) { return 42; }
