// Slurm's libpmi2: each rank reads its neighbour's key, and then rank 0 spawns two children on the DPUs.
#include <slurm/pmi2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(call)                        \
  if ((call) != PMI2_SUCCESS) {            \
    fprintf(stderr, "%s failed\n", #call); \
    exit(3);                               \
  }

static int Spawn(const char* program, char* id) {
  const char *args[] = {"x;y z"}, **argvs[] = {args};
  int argcs[] = {1}, errors[2];
  const int counts[] = {2}, info_sizes[] = {1};
  const MPID_Info side = {.key = "side", .value = "dpu"}, gift = {.key = "gift", .value = "from;parent"};
  const MPID_Info *infos[] = {&side}, *preput[] = {&gift};
  return PMI2_Job_Spawn(1, &program, argcs, argvs, counts, info_sizes, infos, 1, preput, id, PMI2_MAX_VALLEN, errors);
}

int main(int argc, char** argv) {
  int spawned, size, rank, appnum, length, found;
  char key[PMI2_MAX_KEYLEN], value[PMI2_MAX_VALLEN], id[PMI2_MAX_VALLEN], mapping[PMI2_MAX_VALLEN];
  CHECK(PMI2_Init(&spawned, &size, &rank, &appnum));
  if (argc > 1 && strcmp(argv[1], "abort") == 0) PMI2_Abort(1, "no more");
  CHECK(PMI2_Job_GetId(id, sizeof id));
  if (spawned) {
    CHECK(PMI2_KVS_Get(id, PMI2_ID_NULL, "gift", value, sizeof value, &length));
    printf("child %d of %d on a %s: %s, %s\n", rank, size, getenv("OFFRAMP_SIDE"), argv[1], value);
    return PMI2_Finalize();
  }

  sprintf(key, "key-%d", rank);
  sprintf(value, "a;b c=%d", rank);
  CHECK(PMI2_KVS_Put(key, value));
  CHECK(PMI2_KVS_Fence());
  sprintf(key, "key-%d", (rank + 1) % size);
  CHECK(PMI2_KVS_Get(id, PMI2_ID_NULL, key, value, sizeof value, &length));
  CHECK(PMI2_Info_GetJobAttr("PMI_process_mapping", mapping, sizeof mapping, &found));
  printf("rank %d of %s: %s\n", rank, mapping, value);

  if (rank == 0) {
    if (Spawn("/no/such/program", id) != PMI2_SUCCESS) printf("refused a missing program\n");
    CHECK(Spawn(argv[0], id));
  }
  return PMI2_Finalize();
}
