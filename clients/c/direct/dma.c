// The rank's side of the lab's dma link, where the DPU's process copies with process_vm_readv and process_vm_writev.
//
// Every copy also lists the gate, a page of this process, and fails if the gate is unmapped. So unmapping the gate has
// the effect of destroying an RDMA key. core/native/plane/transports/dma_lane.cc has the DPU's side.
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "transport.h"

// As in dma_lane.cc. The gate is followed by a flag for each of the DPU's threads, set while that thread writes.
#define GATE_BYTES (64 << 10)
#define MAX_STRIPES 64
// A write takes at most a millisecond. A flag stays set this long only if its write has already failed at the gate.
#define MAX_WAIT_MS 2000

typedef struct {
  volatile char* gate;
  // The lab's pid, whose descendants are the DPUs. It is 0 once it has been made this process's ptracer.
  unsigned long ptracer;
} dma;

static offramp_code check(void) { return OFFRAMP_OK; }

static offramp_code open_link(const lane* lane, uint8_t traffic_class, void** state) {
  (void)lane, (void)traffic_class;
  return (*state = calloc(1, sizeof(dma))) ? OFFRAMP_OK : ofr_no_memory();
}

static offramp_code advance(void* state, const record* record) {
  dma* link = state;
  if (!record) return link->gate ? OFFRAMP_OK : OFFRAMP_PENDING;
  if (record->kind != RECORD_GATE || link->gate) return ofr_fail(OFFRAMP_INTERNAL, "the DPU broke the protocol");
  void* const wanted = (void*)(uintptr_t)record->offset;
  void* const mapped = mmap(wanted, 2 * GATE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped != wanted) {
    if (mapped != MAP_FAILED) munmap(mapped, 2 * GATE_BYTES);
    return ofr_fail(OFFRAMP_UNAVAILABLE, "this process cannot map the address %p, which the dma link needs", wanted);
  }
  madvise(mapped, 2 * GATE_BYTES, MADV_DONTFORK);
  *link = (dma){mapped, record->key};
  return OFFRAMP_OK;
}

// Names the lab as ptracer only after the DPU was refused. A process has one ptracer, and Open MPI needs its own
// setting, "any", which also lets the DPU in.
static bool retry(void* state) {
  dma* link = state;
  const unsigned long ptracer = link->ptracer;
  link->ptracer = 0;
  return ptracer > 1 && prctl(PR_SET_PTRACER, ptracer, 0, 0, 0) == 0;
}

static bool is_being_written(const dma* link) {
  for (int stripe = 0; stripe < MAX_STRIPES; stripe++) {
    if (link->gate[GATE_BYTES + stripe]) return true;
  }
  return false;
}

static void close_link(void* state, bool forked) {
  dma* link = state;
  if (link->gate && !forked) {
    munmap((void*)link->gate, GATE_BYTES);
    for (int waited = 0; waited < MAX_WAIT_MS && is_being_written(link);) waited += poll(NULL, 0, 1) == 0;
    munmap((void*)(link->gate + GATE_BYTES), GATE_BYTES);
  }
  free(link);
}

const transport ofr_dma = {
    .link = "dma", .check = check, .open = open_link, .advance = advance, .retry = retry, .close = close_link};
