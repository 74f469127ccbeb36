// An MPI program that knows nothing of Offramp. Its first argument says what to do.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

// The namespace shows where a rank really runs, whatever it has been told.
static const char* Network(void) {
  static char name[64];
  return readlink("/proc/self/ns/net", name, sizeof name - 1) > 0 ? name : "?";
}

static void Sum(void) {
  enum { kCount = 250000 };
  static int data[kCount];
  for (int i = 0; i < kCount; i++) data[i] = i + rank;
  MPI_Allreduce(MPI_IN_PLACE, data, kCount, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  int wrong = 0, neighbours, has_appnum, *appnum;
  for (int i = 0; i < kCount; i++) wrong += data[i] != size * i + size * (size - 1) / 2;
  MPI_Comm machine;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_size(machine, &neighbours);
  MPI_Comm_free(&machine);
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &appnum, &has_appnum);
  printf("%d: app %d, %d in %s, %d wrong\n", rank, has_appnum ? *appnum : -1, neighbours, Network(), wrong);
  fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == size - 1)
    MPI_Abort(MPI_COMM_WORLD, 42);
  else
    pause();
  // MPICH 5 gets here.
  exit(0);
}

static void Vanish(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) exit(0);
  pause();
}

static void Names(void) {
  char port[MPI_MAX_PORT_NAME] = "";
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  if (rank == 0) MPI_Publish_name("ocean", MPI_INFO_NULL, "tag#0$port#7$");
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) MPI_Lookup_name("ocean", MPI_INFO_NULL, port);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) MPI_Unpublish_name("ocean", MPI_INFO_NULL, "tag#0$port#7$");
  MPI_Barrier(MPI_COMM_WORLD);
  char later[MPI_MAX_PORT_NAME];
  if (rank == 1) printf("%s, then %s\n", port, MPI_Lookup_name("ocean", MPI_INFO_NULL, later) ? "gone" : later);
}

static MPI_Info Info(const char* key, const char* value) {
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, key, value);
  return info;
}

// Parents send a number down, and get back the sum of what the children make of it.
static void Talk(MPI_Comm children) {
  int number = 100, sum = 0;
  const int root = rank == 0 ? MPI_ROOT : MPI_PROC_NULL;
  MPI_Bcast(&number, 1, MPI_INT, root, children);
  MPI_Reduce(NULL, &sum, 1, MPI_INT, MPI_SUM, root, children);
  if (rank == 0) printf("parents heard %d\n", sum);
  MPI_Comm_disconnect(&children);
}

static void Child(MPI_Comm parents, const char* word) {
  int number;
  MPI_Bcast(&number, 1, MPI_INT, 0, parents);
  number += rank;
  MPI_Reduce(&number, NULL, 1, MPI_INT, MPI_SUM, 0, parents);
  printf("child %d of %d: \"%s\" in %s\n", rank, size, word, Network());
  MPI_Comm_disconnect(&parents);
}

static void Spawn(char* program) {
  MPI_Comm children;
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  char* args[] = {"a b=c", NULL};
  if (MPI_Comm_spawn(program, args, 2, Info("side", "dpu"), 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE) == 0) {
    Talk(children);
  } else {
    printf("%d: the spawn failed\n", rank);
  }
}

static void SpawnMultiple(char* program) {
  MPI_Comm children;
  char *programs[] = {program, program}, *first[] = {"first", NULL}, *second[] = {"second", NULL};
  char** args[] = {first, second};
  const int counts[] = {1, 2};
  const MPI_Info infos[] = {Info("host", "dpu1"), Info("host", "dpu0")};
  MPI_Comm_spawn_multiple(2, programs, args, counts, infos, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);
  Talk(children);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm parents;
  MPI_Comm_get_parent(&parents);
  const char* mode = argv[1];
  if (parents != MPI_COMM_NULL)
    Child(parents, mode);
  else if (strcmp(mode, "sum") == 0)
    Sum();
  else if (strcmp(mode, "names") == 0)
    Names();
  else if (strcmp(mode, "spawn") == 0)
    Spawn(argc > 2 ? argv[2] : argv[0]);
  else if (strcmp(mode, "spawn-multiple") == 0)
    SpawnMultiple(argv[0]);
  else if (strcmp(mode, "vanish") == 0)
    Vanish();
  MPI_Finalize();
  return 0;
}
