#include "pointers.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../errors.h"

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(start, bytes) ((void)(start), (void)(bytes))
#endif

// Uses futex to read the word, or to add 0 to it atomically. A bad address then gives EFAULT instead of a signal.
static bool is_accessible(uintptr_t address, bool writes) {
  static uint32_t unused;
  const uintptr_t word = address & ~(uintptr_t)3;
  const int add_nothing = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 2047);
  const long status = writes ? syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, NULL, word, add_nothing)
                             : syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, NULL, &unused, 0);
  return status >= 0 || errno != EFAULT;
}

// MS_ASYNC writes nothing back. It only looks for holes.
static bool is_mapped(uintptr_t page, size_t bytes) {
  return syscall(SYS_msync, page, bytes, MS_ASYNC) == 0 || errno != ENOMEM;
}

offramp_code ofr_check_pointer(extent memory, bool writes) {
  // Valgrind would report the checks themselves.
  if (memory.bytes == 0 || RUNNING_ON_VALGRIND) return OFFRAMP_OK;
  const uintptr_t first = (uintptr_t)memory.start, last = first + memory.bytes - 1;
  const uintptr_t page = first - first % getpagesize();
  const bool one_page = last - page < (size_t)getpagesize();
  if (last >= first && is_accessible(first, writes) &&
      (one_page || (is_accessible(last, writes) && is_mapped(page, last + 1 - page)))) {
    return OFFRAMP_OK;
  }
  return ofr_invalid(
      "this process cannot %s the %zu bytes at %p; check the pointer and its count, and pass host memory",
      writes ? "write" : "read", memory.bytes, (const void*)memory.start);
}

void ofr_mark_written(extent memory) { (void)VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(memory.start, memory.bytes); }
