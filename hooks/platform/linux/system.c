/* Memory, time and atomics on Linux. */
#include "linux.h"

STATE(u64, clock_origin);

u64 platform_now(void) { return monotonic_nanoseconds() - clock_origin; }

/* All memory is reserved at the start: a later mapping could land where an unloaded library was, and hide a fault. */
void *platform_reserve(uptr size) {
  enum { READ_WRITE = 3, PRIVATE_ANONYMOUS_NORESERVE = 0x4022, MADV_NOHUGEPAGE = 15 };
  i64 address = SYSCALL(SYS_MMAP, 0, size, READ_WRITE, PRIVATE_ANONYMOUS_NORESERVE, -1, 0);
  if (address < 0) return NULL;
  SYSCALL(SYS_MADVISE, address, size, MADV_NOHUGEPAGE);
  return (void *)address;
}

bool platform_read(uptr address, void *to, uptr size) {
  MemoryVector local = {to, size}, remote = {(void *)address, size};
  /* By thread, since a process whose main thread has ended cannot be read by its pid. */
  return SYSCALL(SYS_PROCESS_VM_READV, SYSCALL(SYS_GETTID), &local, 1, &remote, 1, 0) == (i64)size;
}

uptr read_pointer(uptr address) {
  uptr value;
  return platform_read(address, &value, sizeof value) ? value : 0;
}

u64 soft_limit(int resource) {
  u64 limits[2] = {0, 0};
  SYSCALL(SYS_GETRLIMIT, resource, limits);
  return limits[0];
}

void platform_yield(void) { SYSCALL(SYS_SCHED_YIELD); }

uptr atomic_swap_if(volatile uptr *cell, uptr expected, uptr value) {
  __asm__ volatile("lock; cmpxchgq %%rdx, (%%rdi)" : "+a"(expected) : "D"(cell), "d"(value) : "memory");
  return expected;
}

void atomic_raise(volatile uptr *cell, uptr value) {
  for (uptr held; (held = *cell) < value;) atomic_swap_if(cell, held, value);
}

static void return_to_caller(void) {}

/* Skips the probed function. */
void call_return(Call *call, i64 result) {
  call->registers[RAX] = result;
  call->destination = (uptr)return_to_caller;
}
