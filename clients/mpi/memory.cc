// Hooks MPI_Alloc_mem and MPI_Free_mem. The lifetime of this memory is known, so it is registered for RDMA only once.
#include "shim.h"

namespace shim {
namespace {

int alloc_mem(MPI_Aint bytes, MPI_Info info, void* pointer) {
  const int code = real.Alloc_mem(bytes, info, pointer);
  // If that fails, each call registers its own buffers.
  if (code == MPI_SUCCESS && client && bytes >= MPI_Aint{kRegisteredBytes}) {
    offramp_register(client, *static_cast<void**>(pointer), bytes);
  }
  return code;
}

int free_mem(void* memory) {
  // If a pending call uses the buffer, leak it, because a registration must not outlive its pages.
  if (client && offramp_deregister(client, memory) == OFFRAMP_FAILED_PRECONDITION) return MPI_SUCCESS;
  return real.Free_mem(memory);
}

}  // namespace

void hook_memory(Mpi& hooks) {
  hooks.Alloc_mem = alloc_mem;
  hooks.Free_mem = free_mem;
}

}  // namespace shim
