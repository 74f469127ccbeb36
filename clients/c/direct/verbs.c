#include "verbs.h"

#ifdef HAS_VERBS
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

// As in core/native/rdma.ts.
#define LIBRARIES "libibverbs1, librdmacm1 and ibverbs-providers (Debian, Ubuntu), or libibverbs and librdmacm (RHEL)"
// IBV_FORK_UNNEEDED, which older headers lack.
#define FORK_COPIES_PINNED_PAGES 2

verbs ofr_verbs;
// Why this process can never use RDMA, or empty.
static char why_not[512];

static void* found(void* pointer) {
  if (!pointer && !*why_not) snprintf(why_not, sizeof why_not, "%s; install " LIBRARIES, dlerror());
  return pointer;
}

static bool can_open_a_device(void) {
  struct rdma_event_channel* const events = ofr_verbs.rdma_create_event_channel();
  if (!events) return false;
  ofr_verbs.rdma_destroy_event_channel(events);
  struct ibv_device** const devices = ofr_verbs.ibv_get_device_list(NULL);
  if (!devices) return false;
  struct ibv_context* opened = NULL;
  errno = ENODEV;
  for (size_t at = 0; devices[at] && !opened; at++) opened = ofr_verbs.ibv_open_device(devices[at]);
  const int cause = errno;
  if (opened) ofr_verbs.ibv_close_device(opened);
  ofr_verbs.ibv_free_device_list(devices);
  errno = cause;
  return opened != NULL;
}

static void load(void) {
  void* library;
#define FIND(name) ofr_verbs.name = found(dlsym(library, #name));
  if (!(library = found(dlopen("libibverbs.so.1", RTLD_NOW)))) return;
  VERBS_FUNCTIONS(FIND)
  int (*const fork_status)(void) = dlsym(library, "ibv_is_fork_initialized");
  if (!(library = found(dlopen("librdmacm.so.1", RTLD_NOW)))) return;
  CM_FUNCTIONS(FIND)
#undef FIND
  if (*why_not) return;
  if (!can_open_a_device()) {
    snprintf(why_not, sizeof why_not,
             "it cannot open an RDMA device (%s); give its user, or its container, rdma_cm and uverbs* in "
             "/dev/infiniband",
             strerror(errno));
  } else if (!fork_status || fork_status() != FORK_COPIES_PINNED_PAGES) {
    strcpy(why_not,
           "a fork could take pinned pages from it; use Linux 5.13 and rdma-core 35, or later ones, which copy them");
  }
}

// A call may pass any buffer, so the limit must cover the machine's memory.
static offramp_code check_memlock(void) {
  struct rlimit limit;
  const size_t page = getpagesize();
  if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur / page >= (rlim_t)sysconf(_SC_PHYS_PAGES)) {
    return OFFRAMP_OK;
  }
  // CAP_IPC_LOCK lifts the limit, but not in a user namespace, so test it with a locked mapping. The mapping uses no
  // memory.
  const size_t beyond = limit.rlim_cur + page;
  void* const locked = mmap(NULL, beyond, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_LOCKED, -1, 0);
  if (locked != MAP_FAILED) {
    munmap(locked, beyond);
    return OFFRAMP_OK;
  }
  return ofr_fail(OFFRAMP_UNAVAILABLE,
                  "its memlock limit is %llu KiB; start it after `ulimit -l unlimited`, or lift the limit in "
                  "/etc/security/limits.conf or in its launcher's unit",
                  (unsigned long long)limit.rlim_cur >> 10);
}

offramp_code ofr_check_verbs(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  const offramp_code code = check_memlock();
  if (code) return code;
  pthread_once(&once, load);
  return *why_not ? ofr_fail(OFFRAMP_UNAVAILABLE, "%s", why_not) : OFFRAMP_OK;
}

#else

offramp_code ofr_check_verbs(void) {
  return ofr_fail(OFFRAMP_UNAVAILABLE,
                  "its libofframp was built without rdma-core's headers; install libibverbs-dev and librdmacm-dev "
                  "(Debian, Ubuntu), or rdma-core-devel (RHEL), and build it again");
}

#endif
