// A program that has started MPI gets MPI's ranks, and learns the rendezvous through it. This library links with no
// MPI, so it looks the functions up, and knows the handles of the two common ABIs.
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "internal.h"

// A pointer in Open MPI and an int in MPICH. Either is passed in a register.
typedef uintptr_t handle;
typedef struct {
  handle world, byte, bitwise_or;
} handles;

static const handles MPICH_HANDLES = {0x44000000, 0x4c00010d, 0x58000008};
#define MPICH_VERSION_BYTES 8192

static void* find(const char* name) { return dlsym(RTLD_DEFAULT, name); }

static bool query_flag(const char* name) {
  int (*const ask)(int*) = find(name);
  int answer = 0;
  return ask && ask(&answer) == 0 && answer;
}

static bool find_handles(handles* mpi) {
  if (!query_flag("PMPI_Initialized") || query_flag("PMPI_Finalized")) return false;
  *mpi = (handles){(handle)find("ompi_mpi_comm_world"), (handle)find("ompi_mpi_byte"), (handle)find("ompi_mpi_op_bor")};
  if (mpi->world) return true;
  int (*const get_version)(char*, int*) = find("PMPI_Get_library_version");
  char version[MPICH_VERSION_BYTES] = "";
  if (get_version) get_version(version, &(int){0});
  *mpi = MPICH_HANDLES;
  return strstr(version, "MPICH") || strstr(version, "MVAPICH") || strstr(version, "Intel");
}

// The agent's address is available only from a group, so join a group of one.
static gaspi_return_t find_own_address(offramp_client* client, char* address, size_t room) {
  char name[32];
  snprintf(name, sizeof name, "gaspi-address-%d", getpid());
  offramp_request* request;
  offramp_result alone;
  TRY(ofg_result(offramp_join(client, &(offramp_join_options){.name = name, .size = 1, .rendezvous = ""}, &request)));
  TRY(ofg_finish_by(&request, OFFRAMP_FOREVER, &alone));
  snprintf(address, room, "%s", offramp_group_address(alone.group));
  offramp_leave(alone.group);
  return GASPI_SUCCESS;
}

gaspi_return_t ofg_ask_mpi(offramp_client* client, offramp_join_options* options, char rendezvous[static 256]) {
  handles mpi;
  if (!find_handles(&mpi)) return GASPI_SUCCESS;
  int (*const get_rank)(handle, int*) = find("PMPI_Comm_rank"),
                                (*const get_size)(handle, int*) = find("PMPI_Comm_size");
  int (*const allreduce)(const void*, void*, int, handle, handle, handle) = find("PMPI_Allreduce");
  get_rank(mpi.world, &options->rank);
  get_size(mpi.world, &options->size);
  struct {
    bool failed;
    char address[256];
  } own = {.failed = !client}, all;
  if (client && options->rank == 0) own.failed = find_own_address(client, own.address, sizeof own.address);
  if (allreduce(&own, &all, sizeof own, mpi.byte, mpi.bitwise_or, mpi.world)) return ofg_fail("MPI_Allreduce failed");
  if (all.failed) return own.failed ? GASPI_ERROR : ofg_fail("another rank cannot use its agent, and has said why");
  options->rendezvous = strcpy(rendezvous, all.address);
  return GASPI_SUCCESS;
}
