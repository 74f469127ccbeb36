// A solver that is linked to stubs.c.
int MPI_Init(int* argc, char*** argv);

int start(void) { return MPI_Init(0, 0); }
