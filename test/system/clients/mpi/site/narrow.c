// A 32-bit program for x86 that needs the loader, but no 32-bit compiler support or libc.
void _start(void) {
  enum { kExit = 1 };
  __asm__ volatile("int $0x80" : : "a"(kExit), "b"(7));
}
