/* --quarantine: keeps the addresses of unloaded libraries from being reused, so that every stale use faults. */
#include "linux.h"

#define QUARANTINED_RANGES 1000 /* each may cost one of the process's 65,530 mappings */
#define QUARANTINED_BYTES (16ull << 30)
#define SHARE_OF_ADDRESS_LIMIT 16

typedef struct {
  uptr start, size;
} HeldRange;

typedef struct {
  HeldRange held[QUARANTINED_RANGES]; /* a queue */
  u64 first, count, bytes;
} Quarantine;
static Quarantine quarantine;

static void release_oldest_range(void) {
  HeldRange *oldest = &quarantine.held[quarantine.first++ % QUARANTINED_RANGES];
  uptr size = oldest->size;
  oldest->size = 0;
  SYSCALL(SYS_MUNMAP, oldest->start, size);
  quarantine.bytes -= size;
  quarantine.count--;
}

void quarantine_hold(uptr start, uptr end) {
  enum { RLIMIT_AS = 9, PRIVATE_ANONYMOUS_NORESERVE_NOREPLACE = 0x104022 };
  if (!settings.quarantine) return;
  uptr size = end - start, budget = soft_limit(RLIMIT_AS) / SHARE_OF_ADDRESS_LIMIT;
  if (budget > QUARANTINED_BYTES) budget = QUARANTINED_BYTES;
  if (size > budget) return;
  i64 mapped = SYSCALL(SYS_MMAP, start, size, PROT_NONE, PRIVATE_ANONYMOUS_NORESERVE_NOREPLACE, -1, 0);
  if (mapped != (i64)start) { /* another thread was quicker; before Linux 4.17 the mapping then goes elsewhere */
    if (mapped >= 0) SYSCALL(SYS_MUNMAP, mapped, size);
    return;
  }
  while (quarantine.count == QUARANTINED_RANGES || quarantine.bytes + size > budget) release_oldest_range();
  HeldRange *range = &quarantine.held[(quarantine.first + quarantine.count++) % QUARANTINED_RANGES];
  range->start = start;
  range->size = size;
  quarantine.bytes += size;
}

bool quarantine_holds(uptr address) {
  for (int index = 0; settings.quarantine && index < QUARANTINED_RANGES; index++)
    if (address - quarantine.held[index].start < quarantine.held[index].size) return true;
  return false;
}

/* An attach has ended. Called under the loader's lock, as quarantine_hold is. */
void quarantine_release(void) {
  while (quarantine.count) release_oldest_range();
}
