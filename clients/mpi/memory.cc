// MPI_Alloc_mem. The memory is MPI's own, but its lifetime is known, so RDMA can pin it once and not for each call.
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
  // The program frees a pending call's buffer. It is leaked, as a registration must not outlive its pages.
  if (client && offramp_deregister(client, memory) == OFFRAMP_FAILED_PRECONDITION) return MPI_SUCCESS;
  return real.Free_mem(memory);
}

}  // namespace

void hook_memory(Mpi& hooks) {
  hooks.Alloc_mem = alloc_mem;
  hooks.Free_mem = free_mem;
}

}  // namespace shim
