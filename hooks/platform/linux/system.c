/* Reads, limits, time and atomics on Linux. */
#include "linux.h"

u64 platform_now(void) { return monotonic_nanoseconds() - settings.clock_origin; }

int platform_process(void) { return SYSCALL(SYS_GETPID); }

uptr platform_thread(void) { return SYSCALL(SYS_GETTID); }

bool platform_read(uptr address, void *to, uptr size) {
  MemoryVector local = {to, size}, remote = {(void *)address, size};
  /* By thread, since a process whose main thread has ended cannot be read by its pid. */
  return SYSCALL(SYS_PROCESS_VM_READV, SYSCALL(SYS_GETTID), &local, 1, &remote, 1, 0) == (i64)size;
}

void descriptor_link(int descriptor, char link[DESCRIPTOR_LINK_SIZE]) {
  text_append_number(text_append(link, "/proc/thread-self/fd/"), (u32)descriptor);
}

/* "" if there is none. */
void read_descriptor_path(int descriptor, char path[PATH_SIZE + 1]) {
  char link[DESCRIPTOR_LINK_SIZE];
  descriptor_link(descriptor, link);
  i64 length = read_link(link, path, PATH_SIZE);
  path[length > 0 ? length : 0] = 0;
}

u64 soft_limit(int resource) {
  u64 limits[2] = {0, 0};
  SYSCALL(SYS_GETRLIMIT, resource, limits);
  return limits[0];
}

uptr platform_address_limit(void) {
  enum { RLIMIT_AS = 9 };
  return soft_limit(RLIMIT_AS);
}

bool platform_block_range(uptr start, uptr size) {
  enum { PRIVATE_ANONYMOUS_NORESERVE_NOREPLACE = 0x104022 };
  i64 mapped = SYSCALL(SYS_MMAP, start, size, PROT_NONE, PRIVATE_ANONYMOUS_NORESERVE_NOREPLACE, -1, 0);
  /* Another thread may have been quicker. Before Linux 4.17 the mapping then goes elsewhere. */
  if (mapped >= 0 && mapped != (i64)start) SYSCALL(SYS_MUNMAP, mapped, size);
  return mapped == (i64)start;
}

void platform_unblock_range(uptr start, uptr size) { SYSCALL(SYS_MUNMAP, start, size); }

void platform_yield(void) { SYSCALL(SYS_SCHED_YIELD); }

uptr atomic_swap_if(volatile uptr *cell, uptr expected, uptr value) {
  uptr held = __sync_val_compare_and_swap(cell, expected, value);
  swap_fence();
  return held;
}
